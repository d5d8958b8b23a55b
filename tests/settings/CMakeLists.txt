# The settings of a context, and what they do to its queue pairs.

add_executable(settings ack_timeout.c)
target_link_libraries(settings PRIVATE verbena test_support)

set(cluster ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run --topology cluster --
            env TEST_HOST=node-a)

# The card's retries outlast the context's timeout, so that only the library can find a dead path.
foreach(method rdmacm oob)
  verbena_test(settings.ack-timeout.long.${method} COMMAND ${cluster} VERBENA_METHODS=${method}
               VERBENA_TIMEOUT_MS=1s VERBENA_ACK_TIMEOUT=24 settings ack_timeout)
endforeach()
verbena_test(settings.ack-timeout.default LABELS slow plain COMMAND ${cluster} settings ack_timeout)
