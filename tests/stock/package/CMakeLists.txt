# A program as conda or pip would package it: built against an old glibc, with its own rdma-core
# beside it and an RPATH to that. In a wheel, that libibverbs also has another name.

foreach(kind conda wheel)
  set(name ibverbs)
  if(kind STREQUAL wheel)
    set(name ibverbs-1a2b3c)
  endif()
  add_library(${kind}_verbs SHARED verbs.c)
  target_link_options(${kind}_verbs PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/verbs.map)
  set_target_properties(${kind}_verbs PROPERTIES OUTPUT_NAME ${name} SOVERSION 1)
  add_library(${kind}_provider SHARED provider.c)
  target_link_libraries(${kind}_provider PUBLIC ${kind}_verbs)
  target_link_options(${kind}_provider PUBLIC -Wl,-z,now -Wl,--disable-new-dtags)
  set_target_properties(${kind}_verbs ${kind}_provider PROPERTIES C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${kind})
  add_executable(${kind}_program program.c)
  target_link_libraries(${kind}_program PRIVATE ${kind}_provider test_harness ${CMAKE_DL_LIBS})
  verbena_test(stock.package.${kind} LABELS plain COMMAND ${VERBENA} run --private -- ${kind}_program)
endforeach()
