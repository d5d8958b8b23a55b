# The fabric on a real wire. Port 4791 is one for each address, so every test has a network of its
# own: loopback from ${isolated}, or two namespaces and a veth pair from ${namespaces}.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh)
set(namespaces ${here}/namespaces.sh)

add_executable(wire_keys keys.c)
target_link_libraries(wire_keys PRIVATE verbs_fixture)
target_include_directories(wire_keys PRIVATE ..)
verbena_test(wire.keys COMMAND ${isolated} ${VERBENA} run --wire 127.0.0.1 -- wire_keys)

add_executable(wire_mix mix.c)
target_link_libraries(wire_mix PRIVATE verbs_fixture)
verbena_test(wire.mix COMMAND ${namespaces} ${here}/mix.sh)
verbena_test(wire.mix.long LABELS soak TIMEOUT 900 COMMAND ${namespaces} ${here}/mix.sh 300)

# The device's own suites, with every packet going out through the port and coming back.
add_executable(wire_mirror mirror.c)
target_link_libraries(wire_mirror PRIVATE verbena_model)
set(mirrored ${isolated} wire_mirror 127.0.0.2 verbena run --wire 127.0.0.1)
verbena_test(wire.verbs.transfers COMMAND ${mirrored} -- verbs_transfers)
verbena_test(wire.verbs.batches COMMAND ${mirrored} -- verbs_batches)
verbena_test(wire.verbs.failures LABELS medium COMMAND ${mirrored} -- verbs_failures)
verbena_test(wire.verbs.device_memory COMMAND
             ${mirrored} --explain=${CMAKE_CURRENT_BINARY_DIR}/device_memory.log --
             verbs_device_memory every_operation* a_datagram* a_request_past*)
verbena_test(wire.verbs.threads LABELS slow COMMAND ${mirrored} -- verbs_threads)
# Across the wire a suspended process answers nothing, and a dead one takes two seconds to notice.
verbena_test(wire.verbs.processes LABELS slow COMMAND
             ${mirrored} -- verbs_processes ^*suspended* ^*shared_file ^a_killed_peer*)
verbena_test(wire.verbs.forks LABELS soak plain COMMAND ${mirrored} -- verbs_forks)

verbena_test(wire.programs LABELS slow plain COMMAND ${namespaces} ${here}/programs.sh)
set(guest ${KERNEL_VM} --devices 0 --cpus 2 --timeout 900 --)
set(against_rxe ${namespaces} --rxe ${here}/rxe.sh)
verbena_test(wire.rxe LABELS kernel plain TIMEOUT 960
             COMMAND ${guest} env "TEST_ONLY=!(*latency)" ${against_rxe})
verbena_test(wire.rxe.latency LABELS soak heavy plain TIMEOUT 960
             COMMAND ${guest} env TEST_ONLY=*latency ${against_rxe})

# The library's suites, with their peers in the other namespace.
set(across ${namespaces} verbena run --wire 10.88.0.1 --
           env TEST_HOST=10.88.0.1 TEST_PEER_WIRE=10.88.0.2 integration)
verbena_test(wire.integration LABELS slow COMMAND ${across} closing one_sided random_mix)
verbena_test(wire.integration.more LABELS soak COMMAND
             ${across} context delivery memory messages survival)

# The transport, against a peer that the test plays packet by packet.
add_library(wire_script_peer STATIC script_peer.c)
target_include_directories(wire_script_peer PUBLIC ..)
target_compile_definitions(wire_script_peer PRIVATE TEST_SUPPORT)
target_link_libraries(wire_script_peer PUBLIC verbs_fixture verbena_model)
foreach(name requester responder random_packets)
  add_executable(wire_${name} ${name}.c)
  target_link_libraries(wire_${name} PRIVATE wire_script_peer)
  verbena_test(wire.${name} COMMAND ${isolated} ${VERBENA} run --wire 127.0.0.1 -- wire_${name})
endforeach()

add_executable(wire_loader loader.c)
target_link_libraries(wire_loader PRIVATE test_harness PkgConfig::RDMACM ${CMAKE_DL_LIBS})
verbena_test(wire.option LABELS medium plain COMMAND ${namespaces} ${here}/option.sh)
verbena_test(wire.doctor LABELS slow plain COMMAND ${namespaces} ${here}/doctor.sh)

add_executable(wire_cm cm.c)
add_executable(wire_cm_messages cm_messages.c mad_peer.c)
foreach(target wire_cm wire_cm_messages)
  target_link_libraries(${target} PRIVATE run_test_support verbena_model)
  target_include_directories(${target} PRIVATE ..)
endforeach()
set_source_files_properties(mad_peer.c PROPERTIES COMPILE_DEFINITIONS TEST_SUPPORT)
set(cm ${namespaces} ${here}/cm.sh)
verbena_test(wire.cm LABELS medium COMMAND ${cm} 4 wire_cm)
verbena_test(wire.cm.ipv6 LABELS slow COMMAND ${cm} 6 wire_cm)
verbena_test(wire.cm.loopback COMMAND ${cm} loopback wire_cm a_killed_client_* rejections_*)
verbena_test(wire.cm.messages LABELS medium COMMAND ${cm} 4 wire_cm_messages ^timer_*)
verbena_test(wire.cm.messages.ipv6 LABELS slow COMMAND ${cm} 6 wire_cm_messages ^timer_*)
verbena_test(wire.cm.timers LABELS slow plain COMMAND ${cm} 4 wire_cm_messages timer_*)
add_executable(wire_mad mad.c)
target_link_libraries(wire_mad PRIVATE test_harness verbena_model)
verbena_test(wire.mad COMMAND wire_mad)

# The packets' encoding, and the UDP port.
add_executable(wire_packets packets.c)
target_link_libraries(wire_packets PRIVATE verbena_model test_harness)
verbena_test(wire.packets COMMAND wire_packets)
foreach(program port sharing final)
  add_executable(wire_${program} ${program}.c raw_socket.c)
  target_link_libraries(wire_${program} PRIVATE verbena_model verbs_fixture)
endforeach()
set(on_loopback ${isolated} ${VERBENA} run --wire 127.0.0.1 --)
verbena_test(wire.port LABELS medium COMMAND ${namespaces} ${here}/port.sh)
verbena_test(wire.sharing LABELS medium COMMAND ${on_loopback} wire_sharing)
verbena_test(wire.final COMMAND ${on_loopback} wire_final)
verbena_test(wire.library LABELS slow COMMAND ${namespaces} ${here}/library.sh)
