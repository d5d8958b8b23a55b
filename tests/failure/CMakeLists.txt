# Every failure path: each call that the library makes fails in turn, and limits are set too low.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_executable(failure main.c scenarios.c injection.c leaks.c wraps_system.c wraps_verbs.c
               ../support/measure.c ../support/pattern.c)
target_link_libraries(failure PRIVATE verbena_static test_checks)
target_link_options(failure PRIVATE -no-pie) # so that addr2line knows the addresses in a report

foreach(file wraps_system.c wraps_verbs.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} lines REGEX "^(WRAP|MAKES|MAY_FAIL|DESTROYS|FREES)\\(")
  list(TRANSFORM lines REPLACE "^[A-Z_]+\\(([a-z0-9_]+),.*" "-Wl,--wrap=\\1")
  target_link_options(failure PRIVATE ${lines})
endforeach()

# failure_test(SCENARIO HOW LINK METHOD [LABEL...])
function(failure_test scenario how link method)
  verbena_test(failure.${scenario}.${how}.${link}.${method} LABELS ${ARGN} TIMEOUT 900 COMMAND
               ${here}/../run/isolated.sh verbena run --topology ${link} --
               env VERBENA_METHODS=${method} failure ${scenario} ${how})
endfunction()

failure_test(pair once ib rdmacm medium heavy)
failure_test(pair once roce oob slow plain)
failure_test(pair once ib xoob slow)
failure_test(pair once iwarp rdmacm slow)
failure_test(tcp-job once roce udcm slow)
failure_test(multicast once ib rdmacm)
failure_test(pair lasting ib rdmacm soak plain)
failure_test(job lasting ib xoob slow plain)
failure_test(multicast lasting roce rdmacm slow plain)
failure_test(pair descriptors ib rdmacm slow plain)
failure_test(tcp-job descriptors roce oob soak plain)
foreach(transport shm tcp)
  foreach(way pair.once pair.descriptors job.once)
    string(REPLACE "." ";" arguments ${way})
    native_test(failure.${way}.${transport} ${transport} LABELS slow TIMEOUT 900
                COMMAND failure ${arguments})
  endforeach()
  native_test(failure.pair.lasting.${transport} ${transport} LABELS soak plain TIMEOUT 900
              COMMAND failure pair lasting)
endforeach()
verbena_test(failure.shortages LABELS medium plain
             COMMAND ${here}/../run/isolated.sh ${here}/shortages.sh)

# What keeps out strangers, forged keys and too much of anything.
add_executable(guards strangers.c forged_keys.c exposure.c aborts.c limits.c raw.c)
target_link_libraries(guards PRIVATE verbena_objects test_support)
foreach(suite strangers forged_keys limits)
  library_test(failure.${suite} COMMAND ${here}/../run/isolated.sh verbena run --topology ib --
               guards ${suite})
endforeach()
# The other guards use queue pairs or RDMA's handshakes. tests/shm, tests/tcp and tests/choice have
# their like.
foreach(transport shm tcp)
  native_test(failure.guards.${transport} ${transport} COMMAND guards forged_keys limits)
endforeach()
foreach(way ib.rdmacm ib.xoob iwarp.rdmacm)
  string(REPLACE "." ";" parts ${way})
  list(GET parts 0 link)
  list(GET parts 1 method)
  library_test(failure.exposure.${way} COMMAND ${here}/../run/isolated.sh
               verbena run --topology ${link} -- env VERBENA_METHODS=${method} guards exposure)
endforeach()
foreach(method oob xoob)
  library_test(failure.aborts.${method} COMMAND ${here}/../run/isolated.sh
               verbena run --topology cluster --
               env TEST_HOST=node-a VERBENA_METHODS=${method} guards aborts)
endforeach()
