# Thousands of peers, and what each one costs.

add_executable(scale default_queues.c xrc_peers.c)
target_link_libraries(scale PRIVATE verbena test_support)

set(run ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run
    --topology ${CMAKE_CURRENT_SOURCE_DIR}/hosts.yaml -- env)
set(thousand a_thousand_peers_all_get_xrc)

library_test(scale.default-queues COMMAND ${run} scale default_queues)
library_test(scale.xrc.default LABELS medium COMMAND ${run} VERBENA_METHODS=xoob scale ${thousand})
library_test(scale.xrc.one-queue LABELS medium
             COMMAND ${run} VERBENA_QUEUES=X,4096,128 scale ${thousand})
library_test(scale.xrc.4096 LABELS slow heavy plain
             COMMAND ${run} VERBENA_METHODS=xoob scale four_thousand*)
library_test(scale.xrc.busy COMMAND ${run} VERBENA_METHODS=xoob scale a_peer_that_makes_no_call*)
library_test(scale.xrc.suspended LABELS medium
             COMMAND ${run} VERBENA_METHODS=xoob scale a_suspended_peer*)

set(many_cards ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh ${CMAKE_CURRENT_SOURCE_DIR}/many-cards.sh)
verbena_test(scale.many-cards.8 LABELS slow plain COMMAND env TEST_ONLY=*eight* ${many_cards})
verbena_test(scale.many-cards.16 LABELS soak heavy plain COMMAND env TEST_ONLY=*sixteen* ${many_cards})
