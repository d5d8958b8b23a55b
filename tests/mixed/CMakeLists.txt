# Jobs and words of memory that shm, RDMA and TCP serve at once.

add_executable(mixed atomics.c card_faults.c counter.c job.c $<TARGET_OBJECTS:group_job>
               $<TARGET_OBJECTS:group_patterns>)
target_link_libraries(mixed PRIVATE verbena test_support)
add_executable(loopback loopback.c)
target_link_libraries(loopback PRIVATE verbena_objects test_support)
add_executable(mixed_doorbell doorbell.c)
target_link_libraries(mixed_doorbell PRIVATE verbena_objects test_support)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(all_three VERBENA_TRANSPORTS=shm,rdma,tcp)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hosts.yaml)
file(READ hosts.yaml text)
string(REPLACE "link: ib" "link: roce" text "${text}")
file(GENERATE OUTPUT hosts-roce.yaml CONTENT "${text}")

# mixed_test(NAME TOPOLOGY LABELS PROGRAM [SUITE...])
function(mixed_test name topology labels)
  library_test(mixed.${name} LABELS ${labels} COMMAND
               ${here}/../run/isolated.sh verbena run --topology ${topology} --
               env TEST_HOST=node-a ${all_three} ${ARGN})
endfunction()

set(roce ${CMAKE_CURRENT_BINARY_DIR}/hosts-roce.yaml)
mixed_test(job ${here}/hosts.yaml "" mixed job)
mixed_test(atomics ${here}/hosts.yaml "" mixed atomics)
mixed_test(card-faults ${here}/hosts.yaml "" mixed card_faults)
mixed_test(loopback ${here}/hosts.yaml "" loopback)
library_test(mixed.doorbell COMMAND ${here}/../run/isolated.sh verbena run -- mixed_doorbell)
mixed_test(roce ${roce} slow mixed atomics card_faults each_pair*)
mixed_test(two-cards ${here}/../memory/small-regions.yaml slow mixed atomics)
mixed_test(loopback.roce ${roce} slow loopback)

verbena_test(mixed.rxe LABELS kernel COMMAND ${KERNEL_VM} --driver rxe --
             env TEST_HOST=192.0.2.1 TEST_SCALE=small ${all_three}
             sh -c "loopback '^*every_port*' && mixed atomics")
