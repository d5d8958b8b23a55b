# Parts of the library that need no device.

add_executable(unit_tests bounce.c cgroup.c containers.c copy.c formats.c frozen.c placement.c
               settings.c trial.c)
target_link_libraries(unit_tests PRIVATE verbena_objects test_harness)
verbena_test(unit COMMAND unit_tests)

add_executable(unit_lost_poll lost_poll.c ../fuzz/mock_card.c)
target_link_libraries(unit_lost_poll PRIVATE test_harness fuzz_support) # both have a main()
verbena_test(unit.lost_poll COMMAND unit_lost_poll)

verbena_test(unit.error_ids COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/error-ids.sh)

add_executable(unit_schedules reductions.c schedules.c simulator.c)
target_link_libraries(unit_schedules PRIVATE verbena_objects test_harness)
verbena_test(unit.schedules LABELS medium COMMAND unit_schedules)
