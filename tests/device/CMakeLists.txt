# Device memory, which the processor cannot touch.

verbena_sources(sources .)
add_executable(device ${sources})
target_link_libraries(device PRIVATE verbena test_support)

set(here ${CMAKE_CURRENT_SOURCE_DIR})

# device_test(NAME TOPOLOGY [LABELS ...] [WITH VARIABLE=VALUE ...] RUN SUITE|TEST ...)
function(device_test name topology)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;WITH;RUN")
  library_test(device.${name} LABELS ${arg_LABELS} COMMAND
               ${here}/../run/isolated.sh verbena run --topology ${topology} --
               env ${arg_WITH} device ${arg_RUN})
endfunction()

set(node_a TEST_HOST=node-a VERBENA_ACK_TIMEOUT=14)
set(mixture every_operation_moves_the_right_bytes)
device_test(calls ib RUN registering messages ${mixture})
device_test(transports ib LABELS medium RUN transports lifetimes)
device_test(unable ${here}/unable.yaml RUN unable)
device_test(mixed-cards ${here}/mixed_cards.yaml WITH ${node_a} RUN mixed_cards)
device_test(iwarp iwarp LABELS medium RUN messages bounced_gets ${mixture})
device_test(nearest gpus LABELS medium WITH ${node_a} TEST_GPUS=1 RUN nearest ${mixture})
device_test(outages gpus LABELS medium WITH ${node_a} VERBENA_PORTS=mlx5_0 RUN outages)
device_test(failover gpus LABELS slow WITH ${node_a} TEST_GPUS=1
            RUN every_operation_outlives_failing_ports streams_of_messages_outlive_failing_ports)
foreach(link ib iwarp)
  device_test(failing-verbs.${link} ${link} LABELS slow RUN failing_verbs)
endforeach()
device_test(xrc ib LABELS slow WITH VERBENA_METHODS=xoob RUN ${mixture})
device_test(parts ${here}/../memory/small-regions.yaml LABELS slow WITH ${node_a} RUN ${mixture})

foreach(driver rxe siw)
  verbena_test(device.${driver} LABELS kernel TIMEOUT 360 COMMAND ${KERNEL_VM} --driver ${driver} --
               env TEST_HOST=192.0.2.1 TEST_SCALE=small device unable ${mixture})
endforeach()
