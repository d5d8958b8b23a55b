# Multicast: members in one process on each kind of card, and the command between hosts.

add_executable(multicast_members members.c)
target_link_libraries(multicast_members PRIVATE verbena test_harness)

foreach(link ib roce)
  library_test(multicast.${link} COMMAND ${VERBENA} run --topology ${link} -- multicast_members)
endforeach()
foreach(card qp host ignored refused)
  verbena_test(multicast.flag_${card} COMMAND ${VERBENA} run --topology loopback-flags
               --host flag-${card} -- multicast_members each_loopback_choice*)
endforeach()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
verbena_test(multicast.command LABELS slow stock COMMAND ${here}/command.sh)
verbena_test(multicast.rxe LABELS kernel TIMEOUT 600
             COMMAND ${KERNEL_VM} --devices 2 --timeout 500 -- ${here}/kernel.sh)
