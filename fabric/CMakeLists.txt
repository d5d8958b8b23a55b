# The software fabric. It shares no code with src/.
#
# It is a library named libibverbs.so.1 that `verbena run` preloads, kept in a folder of its own so
# that it never shadows the system's. The system's is loaded behind it, through a link named
# libibverbs-stock.so, and supplies the pure helpers.

set(folder ${CMAKE_INSTALL_LIBDIR}/verbena)
set(output ${PROJECT_BINARY_DIR}/${folder})

pkg_check_modules(ISAL REQUIRED libisal) # only its headers: see packet/crc32.c

# The command links these folders too, to create fabrics, inject faults and send packets.
verbena_sources(model_sources base model packet)
add_library(verbena_model STATIC ${model_sources})
target_include_directories(verbena_model PUBLIC . ${IBVERBS_INCLUDE_DIRS} ${ISAL_INCLUDE_DIRS})
target_link_libraries(verbena_model PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# Linking against this empty library records libibverbs-stock.so as a dependency of the fabric.
add_library(verbena_stock_name SHARED verbs/stock_name.c)
set_target_properties(verbena_stock_name PROPERTIES OUTPUT_NAME ibverbs-stock
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# This one makes the fabric depend on itself as libibverbs.so. The loader then knows it by that name,
# and gives it to dlopen() even if the program's RPATH leads to another, as in a conda environment.
add_library(verbena_short_name SHARED verbs/stock_name.c)
set_target_properties(verbena_short_name PROPERTIES OUTPUT_NAME ibverbs
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

verbena_sources(sources shared memory queues udp engine strict control host cm verbs libc)
add_library(verbena_fabric SHARED ${sources})
target_link_libraries(verbena_fabric PRIVATE verbena_model ${CMAKE_DL_LIBS}
                      -Wl,--push-state,--no-as-needed verbena_stock_name verbena_short_name
                      -Wl,--pop-state)
target_link_options(verbena_fabric PRIVATE -Wl,-Bsymbolic-functions -Wl,-z,nodelete)
# An RPATH, unlike a RUNPATH, is searched before any LD_LIBRARY_PATH that the program sets.
target_link_options(verbena_fabric PRIVATE -Wl,--disable-new-dtags)
# It defines open(), open64() and similar functions, which these settings would rename or wrap.
target_compile_options(verbena_fabric PRIVATE -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS)
# Other libraries' constructors call into these before a sanitizer has started.
set_source_files_properties(libc/changes.c libc/identity.c libc/listing.c host/lookup.c
                            libc/paths.c libc/rereading.c host/views.c host/view_folder.c
                            base/scratch.c
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# The same goes for these, which also replace functions that the compiler treats as built in.
set_source_files_properties(libc/allocator.c libc/mapping.c host/host.c
                            PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fno-lto;-fno-builtin")
# The library's own calls must reach the allocator or sanitizer that a program has linked in.
foreach(name free realloc mmap munmap)
  target_link_options(verbena_fabric PRIVATE -Wl,--export-dynamic-symbol=${name})
endforeach()
set_target_properties(verbena_fabric PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${output}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")

# The fast path spans several files, and needs link-time optimisation to become one function.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_ipo LANGUAGES C)
if(has_ipo AND NOT VERBENA_SANITIZE AND NOT VERBENA_COVERAGE)
  set_target_properties(verbena_fabric PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

file(GLOB version_script CONFIGURE_DEPENDS verbs/libibverbs.map)
if(version_script)
  target_link_options(verbena_fabric PRIVATE -Wl,--version-script=${version_script})
  set_target_properties(verbena_fabric PROPERTIES LINK_DEPENDS ${version_script})
endif()

list(GET IBVERBS_LINK_LIBRARIES 0 stock)
file(MAKE_DIRECTORY ${output})
file(CREATE_LINK ${stock}.1 ${output}/libibverbs-stock.so SYMBOLIC)

install(TARGETS verbena_fabric DESTINATION ${folder})
install(FILES ${output}/libibverbs-stock.so DESTINATION ${folder})

# The presets, where the command looks for them in the build tree and in an installed one.
file(GLOB presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/topologies/*.yaml)
set(preset_folder ${CMAKE_INSTALL_DATADIR}/verbena/topologies)
foreach(preset IN LISTS presets)
  get_filename_component(name ${preset} NAME)
  configure_file(${preset} ${PROJECT_BINARY_DIR}/${preset_folder}/${name} COPYONLY)
endforeach()
install(FILES ${presets} DESTINATION ${preset_folder})
