# `verbena ping` and `verbena bench`.

add_executable(silent_client silent_client.c)
target_link_libraries(silent_client PRIVATE verbena)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)
verbena_test(command.ping COMMAND ${isolated} ${here}/ping.sh)

set(bench ${PROJECT_SOURCE_DIR}/cli/bench)
add_executable(test_instruments instruments.c ${bench}/meter.c ${bench}/payload.c)
target_include_directories(test_instruments PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(test_instruments PRIVATE PkgConfig::CMOCKA)
verbena_test(command.instruments COMMAND test_instruments)
