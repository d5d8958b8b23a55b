# The handshake, the connection methods and joining a job.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)

foreach(name handshake job)
  add_executable(connect_${name} ${name}.c)
  target_link_libraries(connect_${name} PRIVATE verbena_objects test_harness)
endforeach()
foreach(name pairs storm)
  add_executable(connect_${name} ${name}.c)
  target_link_libraries(connect_${name} PRIVATE verbena test_harness)
endforeach()

verbena_test(connect.handshake COMMAND connect_handshake)
foreach(case ib:rdmacm ib:udcm roce:oob iwarp:rdmacm)
  string(REPLACE ":" ";" parts ${case})
  list(POP_FRONT parts link method)
  library_test(connect.pairs.${link}.${method} COMMAND ${isolated} verbena run --topology ${link} --
               env VERBENA_METHODS=${method} connect_pairs)
endforeach()
add_executable(connect_rails rails.c)
target_link_libraries(connect_rails PRIVATE verbena test_checks)
library_test(connect.choices LABELS medium COMMAND ${isolated} ${here}/choices.sh verbena run)
verbena_test(connect.methods COMMAND ${isolated} ${here}/methods.sh)
verbena_test(connect.jobs COMMAND ${isolated} ${here}/jobs.sh quick)
verbena_test(connect.pmix LABELS slow plain COMMAND ${isolated} ${here}/jobs.sh pmix)
verbena_test(connect.crowd LABELS soak plain TIMEOUT 600 COMMAND ${isolated} ${here}/jobs.sh crowd)
verbena_test(connect.rxe LABELS kernel TIMEOUT 600
             COMMAND ${KERNEL_VM} --devices 2 --timeout 500 -- ${here}/jobs.sh rxe)
verbena_test(connect.siw LABELS kernel TIMEOUT 900
             COMMAND ${KERNEL_VM} --driver siw -- ${here}/jobs.sh siw)

# Wrong set-ups, the addresses that listen, and the limits on handshakes: on each kind of link.
add_executable(connect_setups addresses.c crowd.c fairness.c options.c ranks.c upkeep.c)
target_link_options(connect_setups PRIVATE -Wl,--wrap=vbi_control_send)
target_link_libraries(connect_setups PRIVATE verbena_objects test_support)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hosts.yaml)
file(READ hosts.yaml hosts)
foreach(link ib roce iwarp)
  string(REPLACE "link: ib" "link: ${link}" variant "${hosts}")
  file(GENERATE OUTPUT hosts-${link}.yaml CONTENT "${variant}")
endforeach()

string(REPLACE "- name: card0" "- name: card0\n        without: [ud]" variant "${hosts}")
file(GENERATE OUTPUT hosts-no-ud.yaml CONTENT "${variant}")

# on_hosts(NAME LINK WORD...): the words are settings, connect_setups and its suites.
function(on_hosts name link)
  library_test(connect.${name} COMMAND ${isolated} verbena run --topology
               ${CMAKE_CURRENT_BINARY_DIR}/hosts-${link}.yaml -- env TEST_HOST=node-a ${ARGN})
endfunction()

on_hosts(options ib connect_setups options)
on_hosts(ranks ib connect_setups ranks)
foreach(link ib roce)
  on_hosts(addresses.${link} ${link} connect_setups addresses)
endforeach()
foreach(case ib:rdmacm ib:udcm roce:udcm roce:oob iwarp:rdmacm)
  string(REPLACE ":" ";" parts ${case})
  list(POP_FRONT parts link method)
  on_hosts(fairness.${link}.${method} ${link} VERBENA_METHODS=${method} connect_setups fairness)
endforeach()

foreach(case ib:rdmacm roce:oob no-ud:rdmacm no-ud:oob)
  string(REPLACE ":" ";" parts ${case})
  list(POP_FRONT parts link method)
  set(command ${isolated} verbena run --topology ${CMAKE_CURRENT_BINARY_DIR}/hosts-${link}.yaml --
              env TEST_HOST=node-a VERBENA_METHODS=${method} connect_setups)
  library_test(connect.upkeep.${link}.${method} LABELS medium COMMAND ${command} upkeep)
  if(NOT link STREQUAL no-ud)
    verbena_test(connect.recovery.${link}.${method} LABELS slow COMMAND ${command} crowd)
  endif()
endforeach()
