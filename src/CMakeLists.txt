verbena_sources(sources base discover transport transport/verbs transport/shm transport/tcp
                protocol connect connect/methods status api multicast group)

# Unit tests link these objects to reach private functions.
add_library(verbena_objects OBJECT ${sources})
target_include_directories(verbena_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_include_directories(verbena_objects SYSTEM PUBLIC ${PMIX_INCLUDE_DIRS})
if(PMIX_FOUND)
  set_source_files_properties(group/pmix.c PROPERTIES COMPILE_DEFINITIONS VBI_HAS_PMIX)
endif()
# This only obeys `omp simd`, and links no OpenMP. Clang warns where a sanitizer stops it.
set_source_files_properties(group/combine.c PROPERTIES COMPILE_OPTIONS
                            "-fopenmp-simd;-fno-fast-math;$<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>")
# Packing two stores into one vector costs the fast path more instructions than it saves.
set_source_files_properties(api/send.c api/receive.c api/poll.c protocol/receive.c PROPERTIES
                            COMPILE_OPTIONS -fno-tree-slp-vectorize)
target_compile_definitions(verbena_objects PRIVATE VBI_VERSION="${PROJECT_VERSION}")
target_link_libraries(verbena_objects PUBLIC PkgConfig::IBVERBS PkgConfig::RDMACM Threads::Threads
                      m ${CMAKE_DL_LIBS})
if(VERBENA_TESTS)
  target_compile_options(verbena_objects PUBLIC -UNDEBUG) # The invariants are checked.
endif()

add_library(verbena SHARED)
target_link_libraries(verbena PRIVATE verbena_objects)
target_include_directories(verbena PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(symbols ${PROJECT_SOURCE_DIR}/abi/verbena.map)
# It stays loaded, since a thread that has called it runs some of its code when it exits.
target_link_options(verbena PRIVATE -Wl,-Bsymbolic-functions -Wl,--version-script=${symbols}
                    -Wl,-z,nodelete)
set_target_properties(verbena PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${symbols})

# Its dependencies are named plainly, so that they mean the same in the build that imports it.
add_library(verbena_static STATIC $<TARGET_OBJECTS:verbena_objects>)
target_include_directories(verbena_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(verbena_static INTERFACE rdmacm ibverbs pthread m ${CMAKE_DL_LIBS})
set_target_properties(verbena_static PROPERTIES OUTPUT_NAME verbena EXPORT_NAME static)

add_library(verbena::verbena ALIAS verbena)
add_library(verbena::static ALIAS verbena_static)

install(TARGETS verbena verbena_static EXPORT verbenaTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
