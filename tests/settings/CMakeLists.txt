# The settings of a context, and what they do to its queue pairs.

add_executable(settings ack_timeout.c queue_pairs.c ../recovery/posts.c)
target_link_libraries(settings PRIVATE verbena test_support PkgConfig::IBVERBS ${CMAKE_DL_LIBS})

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(run ${here}/../run/isolated.sh verbena run --topology)
verbena_test(settings.queue-pairs COMMAND
             ${run} ${here}/hosts.yaml -- env TEST_HOST=roce-a settings queue_pairs)
verbena_test(settings.command LABELS medium COMMAND ${here}/command.sh)

set(cluster ${run} cluster -- env TEST_HOST=node-a)

# The card's retries outlast the context's timeout, so that only the library can find a dead path.
foreach(method rdmacm oob)
  verbena_test(settings.ack-timeout.long.${method} COMMAND ${cluster} VERBENA_METHODS=${method}
               VERBENA_TIMEOUT_MS=1s VERBENA_ACK_TIMEOUT=24 settings ack_timeout)
endforeach()
verbena_test(settings.ack-timeout.default LABELS slow plain COMMAND ${cluster} settings ack_timeout)
