pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(verbena_cli ${sources})
target_include_directories(verbena_cli PRIVATE .)
file(RELATIVE_PATH bin_to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR})
target_compile_definitions(verbena_cli PRIVATE VERBENA_BIN_TO_LIB="${VERBENA_BIN_TO_LIB}"
                           VERBENA_BIN_TO_DATA="${bin_to_data}")
target_link_libraries(verbena_cli PRIVATE verbena verbena_model PkgConfig::JANSSON
                      PkgConfig::YAML PkgConfig::RDMACM m)
add_dependencies(verbena_cli verbena_fabric)
set_target_properties(verbena_cli PROPERTIES OUTPUT_NAME verbena
                      INSTALL_RPATH "$ORIGIN/${VERBENA_BIN_TO_LIB}")

install(TARGETS verbena_cli)
