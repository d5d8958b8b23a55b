# The library's integration suite: one program, run on the software fabric, on kernel drivers, and
# over shm and tcp.

enable_language(CXX)
verbena_sources(sources .)
add_executable(integration ${sources} cxx.cc $<TARGET_OBJECTS:group_job>
               $<TARGET_OBJECTS:group_patterns>)
target_link_libraries(integration PRIVATE verbena test_support)

add_executable(hello ${PROJECT_SOURCE_DIR}/examples/hello.c) # for the lint; hello.sh has its own
target_link_libraries(hello PRIVATE verbena)

set(here ${CMAKE_CURRENT_SOURCE_DIR})

# These suites need only one host. The first ones exercise a card's queues.
set(moving closing delivery events messages one_sided random_mix)
set(anywhere ${moving} async_mix context errors fairness forks listening memory survival threads)

# on_fabric(NAME TOPOLOGY [LABELS ...] [WITH VARIABLE=VALUE ...] RUN SUITE|TEST ...)
function(on_fabric name topology)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;WITH;RUN")
  library_test(integration.${name} LABELS ${arg_LABELS} TIMEOUT 900 COMMAND
               ${here}/../run/isolated.sh verbena run --topology ${topology} --
               env ${arg_WITH} integration ${arg_RUN})
endfunction()

set(queues_P VERBENA_QUEUES=P,256,16:P,2048,8:P,16384,4)
set(queues_S VERBENA_QUEUES=S,256,64:S,2048,32:S,16384,16)
set(queues_X VERBENA_QUEUES=X,256,128:X,2048,64:X,16384,32)

foreach(suite IN LISTS anywhere)
  on_fabric(${suite} ib RUN ${suite})
endforeach()
on_fabric(limits ${here}/hosts.yaml LABELS slow WITH TEST_HOST=usual RUN limits)
on_fabric(crowds ${here}/hosts.yaml LABELS medium WITH TEST_HOST=usual RUN crowds)
on_fabric(cluster cluster WITH TEST_HOST=node-a RUN rails outages)
on_fabric(losses cluster WITH TEST_HOST=node-a RUN losses)
on_fabric(card-removal ${here}/two-cards.yaml WITH TEST_HOST=node-a RUN card_removal)
on_fabric(gid-moves roce RUN gid_moves)

# The same suites with no card. These cases are about a card's receive queues, its ports and its
# rails, which shm and tcp do not have.
set(errors_of_cards ^the_environment_supplies_what_the_options_leave_out ^a_port_that_no_card*)
set(listening_of_cards ^a_query_tells_the_rail*)
# With no fabric there is one host, and it cannot be lost. Only its processes can.
set(of_hosts ^a_powered_off* ^a_partitioned* ^a_cardless*)
set(survival_tier medium)
foreach(transport shm tcp)
  foreach(suite IN LISTS anywhere)
    native_test(integration.${transport}.${suite} ${transport} LABELS ${${suite}_tier}
                COMMAND integration ${suite} ${${suite}_of_cards})
  endforeach()
  native_test(integration.${transport}.losses ${transport} LABELS medium
              COMMAND integration losses ${of_hosts})
  native_test(integration.${transport}.crowds ${transport} LABELS slow TIMEOUT 900
              COMMAND integration crowds)
endforeach()
on_fabric(shm.with-card ib LABELS slow WITH VERBENA_TRANSPORTS=shm,rdma,tcp TEST_TRANSPORT=shm
          RUN ${anywhere} ^the_environment_supplies_what_the_options_leave_out)
# An iWARP card has no atomics, but shm beside it does.
on_fabric(shm.with-iwarp-card iwarp LABELS slow
          WITH VERBENA_TRANSPORTS=shm,rdma,tcp TEST_TRANSPORT=shm RUN one_sided random_mix)
# Only under --strict does a dead path silence a TCP connection.
verbena_test(integration.tcp.dead-paths LABELS slow plain COMMAND ${here}/../run/isolated.sh
             verbena run --strict --topology cluster -- env TEST_HOST=node-a VERBENA_TRANSPORTS=tcp
             TEST_TRANSPORT=tcp integration a_powered_off* a_partitioned*)

# The random mix on each link, queue type and method that go together. Only ranks can use udcm.
foreach(link ib roce iwarp)
  set(ways rdmacm.P rdmacm.S)
  set(tier "")
  if(link STREQUAL roce)
    set(tier slow)
  endif()
  if(NOT link STREQUAL iwarp)
    list(APPEND ways oob.P oob.S xoob.X udcm.P udcm.S udcm.X)
  endif()
  foreach(way IN LISTS ways)
    get_filename_component(method ${way} NAME_WE)
    string(REGEX MATCH ".$" kind ${way})
    set(tests random_mix)
    if(method STREQUAL udcm)
      set(tests a_random_mix_between_ranks_matches_its_model)
    endif()
    on_fabric(mix.${link}.${way} ${link} LABELS ${tier}
              WITH VERBENA_METHODS=${method} ${queues_${kind}} RUN ${tests})
  endforeach()
endforeach()

on_fabric(all.roce roce LABELS slow RUN ${anywhere})
on_fabric(all.iwarp iwarp LABELS slow RUN ${anywhere})
on_fabric(all.oob.P ib LABELS slow WITH VERBENA_METHODS=oob ${queues_P} RUN ${moving} survival)
on_fabric(all.xoob.X ib LABELS slow WITH VERBENA_METHODS=xoob ${queues_X} RUN ${moving} survival)
foreach(method rdmacm oob xoob)
  on_fabric(losses.${method} cluster LABELS slow
            WITH TEST_HOST=node-a VERBENA_METHODS=${method} VERBENA_JOB_KEY=losses RUN losses)
endforeach()
set(cluster ${PROJECT_SOURCE_DIR}/topologies/cluster.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cluster})
file(READ ${cluster} text)
string(REGEX REPLACE ", service_level: [0-9]+" "" text "${text}")
foreach(link roce iwarp)
  string(REPLACE "link: ib" "link: ${link}" variant "${text}")
  file(GENERATE OUTPUT cluster-${link}.yaml CONTENT "${variant}")
  on_fabric(losses.${link} ${CMAKE_CURRENT_BINARY_DIR}/cluster-${link}.yaml LABELS slow
            WITH TEST_HOST=node-a RUN losses)
endforeach()
string(REGEX REPLACE "( +)ports:" "\\1without: [ud]\n\\1ports:" variant "${text}")
file(GENERATE OUTPUT cluster-no-ud.yaml CONTENT "${variant}")
foreach(method rdmacm oob)
  on_fabric(no-ud.${method} ${CMAKE_CURRENT_BINARY_DIR}/cluster-no-ud.yaml LABELS slow
            WITH TEST_HOST=node-a VERBENA_METHODS=${method} RUN losses rails outages closing)
endforeach()
set(large LABELS soak heavy plain WITH TEST_SCALE=large)
on_fabric(large.crowds ${here}/hosts.yaml ${large} TEST_HOST=usual RUN crowds)
on_fabric(large.rails cluster ${large} TEST_HOST=node-a RUN rails)
# Each setup once. `make soak` runs a thousand seeds.
verbena_test(integration.soak LABELS slow heavy TIMEOUT 900 COMMAND
             ${here}/../soak ${PROJECT_BINARY_DIR} 11 0)

# on_kernel(NAME DRIVER LABELS SUITE...)
function(on_kernel name driver labels)
  verbena_test(integration.${name} LABELS ${labels} TIMEOUT 960 COMMAND
               ${KERNEL_VM} --driver ${driver} --timeout 900 --
               env TEST_HOST=192.0.2.1 TEST_SCALE=small integration ${ARGN})
endfunction()

on_kernel(rxe rxe kernel ${anywhere})
on_kernel(siw siw kernel ${moving})
on_kernel(siw.all siw "soak;heavy;plain" ${anywhere})

verbena_test(integration.hello LABELS plain COMMAND ${here}/hello.sh ${PROJECT_BINARY_DIR} fabric)
verbena_test(integration.hello.rxe LABELS plain kernel COMMAND
             ${here}/hello.sh ${PROJECT_BINARY_DIR} rxe)
