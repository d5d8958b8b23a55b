# What is particular to the tcp transport. The general suites run over it too.

# One iface against scripted peers, with no service thread and a clock that the test moves.
add_library(tcp_mock_peer STATIC mock_peer.c)
target_include_directories(tcp_mock_peer PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tcp_mock_peer PUBLIC verbena_static test_checks)
foreach(name vbi_now vbi_thread_start pthread_join pthread_setname_np send sendmsg recv recvmsg
             epoll_wait)
  target_link_options(tcp_mock_peer INTERFACE -Wl,--wrap=${name})
endforeach()

add_executable(tcp_records records.c system_calls.c)
target_link_libraries(tcp_records PRIVATE tcp_mock_peer test_harness)
verbena_test(tcp.records COMMAND tcp_records)

add_executable(tcp_endpoints endpoints.c)
target_link_libraries(tcp_endpoints PRIVATE verbena test_support)
verbena_test(tcp.endpoints COMMAND env VERBENA_TRANSPORTS=tcp tcp_endpoints)
