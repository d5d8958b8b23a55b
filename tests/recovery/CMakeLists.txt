# Failures at moments that the fabric's faults cannot aim at, made by wrapping the verbs.

add_executable(recovery posts.c posted.c byes.c late_acks.c repeats.c slow_paths.c dropped_sends.c
               two_cards.c)
target_link_libraries(recovery PRIVATE verbena test_support ${CMAKE_DL_LIBS})

function(recovery_test name topology method suite)
  library_test(recovery.${name} COMMAND
               ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run --topology ${topology} --
               env TEST_HOST=node-a VERBENA_METHODS=${method} VERBENA_ACK_TIMEOUT=14 recovery ${suite})
endfunction()

recovery_test(dropped-sends.oob cluster oob dropped_sends)
recovery_test(dropped-sends.xoob cluster xoob dropped_sends)
recovery_test(lost-bye cluster rdmacm
              a_close_succeeds_though_its_acknowledgement_and_the_bye_are_lost)
recovery_test(late-acks cluster rdmacm late_acks)
recovery_test(posted ${PROJECT_SOURCE_DIR}/tests/integration/two-cards.yaml rdmacm posted)
recovery_test(slow-paths.ib cluster oob slow_paths)
recovery_test(slow-paths.roce ${PROJECT_BINARY_DIR}/tests/integration/cluster-roce.yaml oob
              slow_paths)
set(iwarp_cluster ${PROJECT_BINARY_DIR}/tests/integration/cluster-iwarp.yaml)
recovery_test(repeats.ib cluster rdmacm repeats)
recovery_test(repeats.xrc cluster xoob repeats)
recovery_test(repeats.iwarp ${iwarp_cluster} rdmacm repeats)
recovery_test(repeats.mixed ${CMAKE_CURRENT_SOURCE_DIR}/mixed-cards.yaml rdmacm repeats)
recovery_test(two-cards ${PROJECT_SOURCE_DIR}/tests/integration/two-cards.yaml rdmacm two_cards)
recovery_test(bye.ib cluster rdmacm
              an_accepting_end_hears_that_all_arrived_once_its_only_rail_is_back)
recovery_test(bye.iwarp ${iwarp_cluster} rdmacm
              a_bye_that_the_card_sends_late_still_arrives)

add_executable(short_frames posts.c short_frames.c)
target_link_libraries(short_frames PRIVATE verbena test_support ${CMAKE_DL_LIBS})
set(on_cluster ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run --topology cluster -- env
               TEST_HOST=node-a VERBENA_ACK_TIMEOUT=14)
library_test(recovery.short.rc COMMAND ${on_cluster} short_frames short_* a_short_*)
library_test(recovery.short.xrc COMMAND ${on_cluster} VERBENA_METHODS=xoob short_frames short_*)
verbena_test(recovery.short.doorbell COMMAND ${on_cluster} short_frames doorbell_*)
verbena_test(recovery.short.idle LABELS medium COMMAND ${on_cluster} short_frames idle_* rings_*)

add_executable(error_events failing_card.c error_events.c)
target_link_libraries(error_events PRIVATE verbena test_support PkgConfig::IBVERBS ${CMAKE_DL_LIBS})
set(on_ib ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run --topology ib -- env)
library_test(recovery.events.rc COMMAND ${on_ib} error_events rc_* any_*)
library_test(recovery.events.xrc COMMAND ${on_ib} VERBENA_METHODS=xoob error_events xrc_* any_*)
library_test(recovery.events.mixed LABELS medium
             COMMAND ${on_ib} TEST_QUEUES=S,256,64:P,2048,8:S,16384,16 error_events any_* slowly_*)

# With so many acknowledgements lost, most of these closes depend on the peer's BYE.
verbena_test(recovery.bye.overtaken LABELS slow plain COMMAND
             ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh verbena run --strict --topology ib
             --fault "ack-loss 30%" -- env VERBENA_ACK_TIMEOUT=14 integration
             a_close_right_after_the_last_sends_succeeds_though_the_peer_leaves_at_once)
