# `verbena status`, and the counters that it shows.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)
add_executable(status counters.c calls.c callers.c paths.c looking.c)
target_link_libraries(status PRIVATE verbena test_support)
add_executable(status_subject subject.c)
target_link_libraries(status_subject PRIVATE verbena)

library_test(status.rdma COMMAND ${isolated} verbena run -- status counters calls)
foreach(transport shm tcp)
  native_test(status.${transport} ${transport} COMMAND status counters calls)
endforeach()
native_test(status.callers shm LABELS medium COMMAND status callers)
library_test(status.paths COMMAND ${isolated} verbena run --topology cluster --
             env TEST_HOST=node-a VERBENA_ACK_TIMEOUT=14 status paths)
verbena_test(status.command LABELS medium COMMAND ${isolated} ${here}/command.sh)
verbena_test(status.users LABELS kernel plain TIMEOUT 660 COMMAND
             ${KERNEL_VM} --devices 0 --timeout 600 -- ${here}/users.sh ${PROJECT_BINARY_DIR})
