# The calls that language bindings rely on, on each transport.

add_executable(bindings allocating.c causes.c kept_memory.c notifications.c paused.c stop_check.c
               try_send.c)
target_link_libraries(bindings PRIVATE verbena test_support)
add_executable(bindings_ranks ranks.c $<TARGET_OBJECTS:group_job> ../support/measure.c)
target_link_libraries(bindings_ranks PRIVATE verbena test_harness Threads::Threads)

set(fabric ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run)
set(limited *memory_runs_out) # Sanitizers cannot work within a limit on the address space.
native_test(bindings.no-memory shm LABELS plain COMMAND bindings ${limited})
library_test(bindings.rdma LABELS medium COMMAND ${fabric} --topology ib -- bindings ^${limited})
library_test(bindings.ranks.rdma LABELS medium COMMAND ${VERBENA} run --private -- bindings_ranks)
foreach(transport shm tcp)
  native_test(bindings.${transport} ${transport} LABELS medium COMMAND bindings ^*multicast* ^${limited})
  native_test(bindings.ranks.${transport} ${transport} LABELS medium COMMAND bindings_ranks)
endforeach()
