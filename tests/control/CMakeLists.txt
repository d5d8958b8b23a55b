# Cancelling, timeouts, interrupts and waiting for a server, on each transport.

verbena_sources(sources .)
add_executable(control ${sources})
target_link_libraries(control PRIVATE verbena test_support)

set(fabric ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run)
set(calls cancel timeouts interrupts await_server)
set(of_cards ^*_card* ^*multicast*)

library_test(control.rdma LABELS medium COMMAND ${fabric} --topology ib -- control ${calls})
library_test(control.churn.rdma LABELS medium COMMAND ${fabric} --topology cluster --
             env TEST_HOST=node-a VERBENA_ACK_TIMEOUT=14 control churn)
foreach(transport shm tcp)
  native_test(control.${transport} ${transport} COMMAND control ${calls} ${of_cards})
  native_test(control.churn.${transport} ${transport} LABELS medium COMMAND control churn)
endforeach()
foreach(link roce iwarp)
  library_test(control.${link} LABELS slow COMMAND ${fabric} --topology ${link} --
               control ${calls} ^*multicast*)
endforeach()
foreach(method rdmacm oob xoob)
  library_test(control.${method} LABELS slow COMMAND ${fabric} --topology ib --
               env VERBENA_METHODS=${method} control cancel await_server)
endforeach()
