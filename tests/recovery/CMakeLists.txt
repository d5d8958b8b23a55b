# Failures at moments that the fabric's faults cannot aim at, made by wrapping the verbs.

file(GLOB harness CONFIGURE_DEPENDS ../integration/harness/*.c)
add_executable(lost-proof lost_proof.c ${harness})
target_include_directories(lost-proof PRIVATE ../integration)
target_link_libraries(lost-proof PRIVATE verbena PkgConfig::CMOCKA Threads::Threads
                      ${CMAKE_DL_LIBS})

foreach(method oob xoob)
  verbena_test(recovery.lost-proof.${method} COMMAND
               ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run --topology cluster --
               env TEST_HOST=node-a VERBENA_METHODS=${method} lost-proof lost_proof)
endforeach()
