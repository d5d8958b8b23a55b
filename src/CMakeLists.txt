verbena_sources(sources base discover transport connect endpoint multicast group)

# Unit tests link these objects to reach private functions.
add_library(verbena_objects OBJECT ${sources})
target_include_directories(verbena_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_include_directories(verbena_objects SYSTEM PUBLIC ${PMIX_INCLUDE_DIRS})
target_compile_definitions(verbena_objects PRIVATE VBI_VERSION="${PROJECT_VERSION}")
target_link_libraries(verbena_objects PUBLIC PkgConfig::IBVERBS PkgConfig::RDMACM Threads::Threads
                      ${CMAKE_DL_LIBS})

add_library(verbena SHARED)
target_link_libraries(verbena PRIVATE verbena_objects)
target_include_directories(verbena PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(verbena PRIVATE -Wl,-Bsymbolic-functions)
set_target_properties(verbena PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

install(TARGETS verbena)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
