# The compiled parts of a Python wheel, as two components that setup.py installs:
#
#   extension   verbena/_core.abi3.so
#   command     bin/verbena, and the fabric with its topologies in libexec/verbena/,
#               under the environment's prefix
#
# The command is the program itself. A launcher in Python would change the signals and the locale
# that `verbena run` passes on.

# Both have the library linked in, so they work wherever they lie, and with no other copy of it.
foreach(target verbena_python verbena_cli)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  list(TRANSFORM libraries REPLACE "^verbena$" "verbena_static;PkgConfig::RDMACM;PkgConfig::IBVERBS")
  set_target_properties(${target} PROPERTIES LINK_LIBRARIES "${libraries}"
                        INSTALL_RPATH "" INSTALL_RPATH_USE_LINK_PATH ON)
endforeach()
target_link_options(verbena_python PRIVATE -Wl,--exclude-libs,ALL -Wl,-z,nodelete)

# A wheel cannot hold the fabric's two symbolic links. In place of each it has an empty library that
# depends on what the link would lead to.
function(verbena_link_as_library name leads_to)
  set(empty fabric/verbs/stock_name.c)
  add_library(${name}_target SHARED ${empty})
  set_target_properties(${name}_target PROPERTIES NO_SONAME ON)
  target_link_options(${name}_target PRIVATE -Xlinker -soname=${leads_to})

  add_library(${name}_link SHARED ${empty})
  add_dependencies(${name}_link ${name}_target)
  target_link_libraries(${name}_link PRIVATE -Wl,--no-as-needed $<TARGET_FILE:${name}_target>)
  set_target_properties(${name}_link PROPERTIES OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/links)
endfunction()
list(GET IBVERBS_LINK_LIBRARIES 0 stock)
verbena_link_as_library(ibverbs-stock ${stock}.1)
verbena_link_as_library(ibverbs libibverbs.so.1)

add_custom_target(verbena_wheel)
add_dependencies(verbena_wheel verbena_python verbena_cli ibverbs-stock_link ibverbs_link)

install(TARGETS verbena_python DESTINATION . COMPONENT extension)
install(TARGETS verbena_cli COMPONENT command)
install(TARGETS verbena_fabric ibverbs-stock_link ibverbs_link
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/verbena COMPONENT command NAMELINK_SKIP)
install(DIRECTORY topologies DESTINATION ${CMAKE_INSTALL_DATADIR}/verbena COMPONENT command
        FILES_MATCHING PATTERN *.yaml)
