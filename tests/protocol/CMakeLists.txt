# The protocol on a transport that exists only in memory: no device, no thread and no fabric.

add_library(protocol_peer OBJECT scripted_peer.c memory_transport.c)
target_link_libraries(protocol_peer PRIVATE verbena_objects test_harness)

foreach(name cancel frames rendezvous resend long_messages)
  add_executable(protocol_${name} ${name}.c $<TARGET_OBJECTS:protocol_peer>)
  target_link_libraries(protocol_${name} PRIVATE verbena_objects test_harness)
  verbena_test(protocol.${name} COMMAND protocol_${name})
endforeach()
