# Choosing among shm, RDMA and TCP, and connecting by shm and tcp.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)

add_executable(choice choice.c atomics.c backlog.c bounds.c cards.c crowd.c forwarder.c lifetime.c
               rail_bounds.c ranks.c requests.c sandbox.c settings.c shortage.c strangers.c ../discover/queue.c)
target_link_options(choice PRIVATE -Wl,--wrap=getsockopt,--wrap=sendmsg
                    -Wl,--wrap=getentropy,--wrap=glob,--wrap=ibv_get_device_list,--wrap=opendir)
target_link_libraries(choice PRIVATE verbena_objects test_support)

add_executable(choice_job job.c)
target_link_libraries(choice_job PRIVATE verbena test_checks)

# on_host(NAME HOST [LABELS ...] SUITES ...)
function(on_host name host)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;SUITES")
  verbena_test(choice.${name} LABELS ${arg_LABELS} COMMAND ${isolated} env VERBENA_TRANSPORTS=all
               verbena run --topology ${here}/hosts.yaml --host ${host} --
               env TEST_HOST=${host} choice ${arg_SUITES})
endfunction()

on_host(settings plain-a SUITES settings sandbox)
on_host(descriptors plain-a SUITES crowd)
on_host(cards node-a SUITES cards)
on_host(atomics node-a SUITES atomics)
on_host(shortage node-a LABELS medium SUITES shortage)
on_host(forwarder plain-a LABELS medium SUITES forwarder)

# On iWARP each break fails the queue pair, so the limit on failures in a row comes first.
foreach(case ib:rdmacm ib:udcm ib:xoob roce:oob)
  string(REPLACE ":" ";" parts ${case})
  list(POP_FRONT parts link method)
  verbena_test(choice.bounds.${link}.${method} LABELS medium COMMAND ${isolated} verbena run --topology ${link} --
               env VERBENA_TRANSPORTS=rdma VERBENA_METHODS=${method} choice a_connection_that_keeps_breaking_*)
endforeach()
verbena_test(choice.bounds.rails LABELS medium COMMAND ${isolated} verbena run --topology
             ${here}/../integration/two-cards.yaml -- env TEST_HOST=node-a choice rail_bounds)

# These need no fabric.
set(no_rdma ${isolated} env VERBENA_TRANSPORTS=^rdma choice)
verbena_test(choice.strangers COMMAND ${no_rdma} strangers)
foreach(transport shm tcp)
  set(command ${isolated} env VERBENA_TRANSPORTS=${transport} choice)
  verbena_test(choice.requests.${transport} COMMAND ${command} requests ranks)
  verbena_test(choice.lifetime.${transport} LABELS medium COMMAND ${command} lifetime bounds backlog)
endforeach()

verbena_test(choice.networks LABELS medium COMMAND ${here}/networks.sh)
verbena_test(choice.jobs LABELS medium COMMAND ${isolated} ${here}/jobs.sh launchers)
verbena_test(choice.pmix LABELS slow plain COMMAND ${isolated} ${here}/jobs.sh pmix)
verbena_test(choice.crowd LABELS soak plain COMMAND ${isolated} ${here}/jobs.sh crowd)
