# Lists of puts and gets, runs of short puts, and small operations on several rails.

verbena_sources(sources .)
add_executable(lists ${sources} ../recovery/posts.c)
target_link_libraries(lists PRIVATE verbena test_support PkgConfig::IBVERBS ${CMAKE_DL_LIBS})

add_executable(page_cache ${PROJECT_SOURCE_DIR}/examples/page_cache.c)
target_link_libraries(page_cache PRIVATE verbena)

set(isolated ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh)
set(two_cards ${PROJECT_SOURCE_DIR}/tests/integration/two-cards.yaml)

# lists_test(NAME TOPOLOGY [LABELS ...] [WITH VARIABLE=VALUE ...] RUN SUITE|TEST ...)
function(lists_test name topology)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;WITH;RUN")
  library_test(lists.${name} LABELS ${arg_LABELS} COMMAND
               ${isolated} verbena run --topology ${topology} -- env ${arg_WITH} lists ${arg_RUN})
endfunction()

set(node_a TEST_HOST=node-a VERBENA_ACK_TIMEOUT=14)
lists_test(rdma ib RUN calls requests short_puts)
lists_test(million ib LABELS slow RUN million)
lists_test(rails ${two_cards} LABELS medium WITH ${node_a} RUN rails ^lists_stay_whole*)
lists_test(outage cluster LABELS medium WITH ${node_a} RUN outage ^*within_it)
lists_test(outage.long cluster LABELS slow WITH ${node_a} RUN *within_it)
lists_test(flaps ${two_cards} LABELS slow WITH ${node_a} RUN lists_stay_whole*)
lists_test(rails.xrc ${two_cards} LABELS slow WITH ${node_a} VERBENA_METHODS=xoob RUN rails)
lists_test(rails.iwarp ${PROJECT_BINARY_DIR}/tests/integration/cluster-iwarp.yaml LABELS slow
           WITH ${node_a} RUN rails ^lists_stay_whole*)
lists_test(parts ${PROJECT_SOURCE_DIR}/tests/memory/small-regions.yaml LABELS slow WITH ${node_a}
           RUN rails)
lists_test(iwarp iwarp LABELS slow RUN calls short_puts)
verbena_test(lists.example COMMAND ${isolated} verbena run -n 3 -- page_cache)
foreach(transport shm tcp)
  verbena_test(lists.example.${transport} COMMAND
               ${isolated} verbena run -n 2 -- env VERBENA_TRANSPORTS=${transport} page_cache)
  native_test(lists.${transport} ${transport} COMMAND lists calls short_puts)
  native_test(lists.million.${transport} ${transport} LABELS slow COMMAND lists million)
endforeach()
