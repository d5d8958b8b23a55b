# Fuzz targets for what we parse. seeds/ has a few inputs for each, among them every one that has
# found a bug, and words/ their dictionaries.
#
# `make fuzz` builds them with libFuzzer. In any other build they only replay their seeds.

pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(cli ${PROJECT_SOURCE_DIR}/cli)
add_custom_target(fuzzers)

add_library(fuzz_support STATIC fuzz.c replay.c)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/src ${cli})
target_link_libraries(fuzz_support PUBLIC verbena_static verbena_model test_checks)

# fuzzer(NAME RUNS [SOURCE...]): `make check` gives it RUNS inputs, from a fixed seed.
function(fuzzer name runs)
  add_executable(fuzz_${name} ${name}.c ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  add_dependencies(fuzzers fuzz_${name})
  if(VERBENA_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    verbena_test(fuzz.${name} COMMAND ${here}/run ${PROJECT_BINARY_DIR} ${name} -seed=1
                 -runs=${runs})
  else()
    file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
    verbena_test(fuzz.${name} COMMAND fuzz_${name} ${seeds})
  endif()
endfunction()

fuzzer(message 100000)
fuzzer(fragments 10000)
fuzzer(frames 15000 mock_card.c)
fuzzer(multicast 5000 mock_card.c)
fuzzer(handshake 3000 mock_card.c mock_host.c)
fuzzer(private_data 3000 mock_card.c mock_host.c mock_cm.c)
fuzzer(sockets 1000 mock_card.c mock_host.c mock_links.c)
foreach(name vbi_socket_connect vbi_socket_connect_local vbi_local_listen vbi_shm_open
             vbi_shm_descriptors vbi_shm_attach vbi_shm_why_two_copies vbi_tcp_open vbi_tcp_attach)
  target_link_options(fuzz_sockets PRIVATE -Wl,--wrap=${name})
endforeach()
foreach(name vbi_now vbi_random vb_discover vb_host_free vbi_loop_start vbi_thread_start
             vbi_discover_usable vbi_discover_network vbi_discover_for
             vbi_path_ask vbi_folder_open vbi_background_start vbi_background_stop connect
             sched_yield)
  foreach(target handshake private_data sockets)
    target_link_options(fuzz_${target} PRIVATE -Wl,--wrap=${name})
  endforeach()
endforeach()
fuzzer(tcp 4000)
target_link_libraries(fuzz_tcp PRIVATE tcp_mock_peer)
fuzzer(packet 30000)
fuzzer(key 100000)
fuzzer(status 20000)
fuzzer(rendezvous 10000)
fuzzer(settings 50000 ${cli}/bench/plan.c ${cli}/cli.c)
target_link_libraries(fuzz_settings PRIVATE m)
fuzzer(names 10000)
target_link_options(fuzz_names PRIVATE -Wl,--wrap=getaddrinfo,--wrap=vb_discover)
fuzzer(fault 15000 ${cli}/run/spec.c ${cli}/run/words.c ${cli}/run/derive.c)
fuzzer(topology 4000 ${cli}/run/topology_file.c ${cli}/run/document.c ${cli}/run/values.c
       ${cli}/run/words.c ${cli}/run/derive.c ${cli}/run/pci_path.c)
target_link_libraries(fuzz_topology PRIVATE PkgConfig::YAML)

file(GLOB cm_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/fabric/cm/*.c)
list(FILTER cm_sources EXCLUDE REGEX "/(commands|device_file|messages)\\.c$")
fuzzer(mad 10000 mock_wire.c ${cm_sources} ${PROJECT_SOURCE_DIR}/fabric/host/routing.c)
target_link_options(fuzz_mad PRIVATE -Wl,--wrap=model_my_host)
target_include_directories(fuzz_mad BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/fabric) # src/ has a base/ too
