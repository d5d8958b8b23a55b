# Parts of the library that need no device.

add_executable(unit_tests containers.c copy.c formats.c frozen.c placement.c main.c)
target_link_libraries(unit_tests PRIVATE verbena_objects PkgConfig::CMOCKA)
verbena_test(unit COMMAND unit_tests)

foreach(name frozen_frames resend)
  add_executable(unit_${name} ${name}.c dialogue.c ../fuzz/card.c)
  target_link_libraries(unit_${name} PRIVATE fuzz_support PkgConfig::CMOCKA)
  verbena_test(unit.${name} COMMAND unit_${name})
endforeach()

verbena_test(unit.error_ids COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/error-ids.sh)
