# Several threads on one context, and progress while the program makes no call.

add_executable(threads sharing.c closing.c progress.c failover.c)
target_link_libraries(threads PRIVATE verbena test_support)

add_executable(biased_lock lock.c)
target_link_libraries(biased_lock PRIVATE verbena_objects test_support)
verbena_test(threads.lock COMMAND biased_lock)

add_executable(rpc_server ${PROJECT_SOURCE_DIR}/examples/rpc_server.c)
target_link_libraries(rpc_server PRIVATE verbena Threads::Threads)

set(isolated ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh)
set(example ${CMAKE_CURRENT_SOURCE_DIR}/example.sh)

foreach(suite sharing closing progress)
  library_test(threads.${suite} COMMAND ${isolated} verbena run -- threads ${suite})
endforeach()
library_test(threads.failover COMMAND ${isolated} verbena run --topology cluster --
             env TEST_HOST=node-a VERBENA_ACK_TIMEOUT=14 threads failover)
library_test(threads.iwarp LABELS slow COMMAND ${isolated} verbena run --topology iwarp --
             threads sharing closing progress)
library_test(threads.xrc LABELS slow COMMAND ${isolated} verbena run --
             env VERBENA_METHODS=xoob threads sharing closing progress)
verbena_test(threads.example COMMAND ${isolated} verbena run -- ${example})
foreach(transport shm tcp)
  native_test(threads.${transport} ${transport} COMMAND threads sharing closing progress)
  native_test(threads.example.${transport} ${transport} COMMAND ${example})
endforeach()
verbena_test(threads.rxe LABELS kernel TIMEOUT 600 COMMAND ${KERNEL_VM} --timeout 540 --
             env TEST_HOST=192.0.2.1 TEST_SCALE=small threads sharing closing progress)
