# Parts of the library that need no device.

add_executable(unit_tests containers.c copy.c formats.c frozen.c placement.c main.c)
target_link_libraries(unit_tests PRIVATE verbena_objects PkgConfig::CMOCKA)
verbena_test(unit COMMAND unit_tests)

add_executable(unit_frames frozen_frames.c ../fuzz/card.c)
target_link_libraries(unit_frames PRIVATE fuzz_support PkgConfig::CMOCKA)
verbena_test(unit.frames COMMAND unit_frames)

verbena_test(unit.error_ids COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/error-ids.sh)
