# `verbena ping` and `verbena bench`.

add_executable(silent_client silent_client.c)
target_link_libraries(silent_client PRIVATE verbena)
add_library(bit_flipper MODULE bit_flipper.c)
target_include_directories(bit_flipper PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(bit_flipper PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)
set(patterns ${isolated} ${here}/bench-patterns.sh)
verbena_test(command.ping COMMAND ${isolated} ${here}/ping.sh)
verbena_test(command.transports COMMAND ${isolated} ${here}/transports.sh)
verbena_test(command.bench-no-fabric LABELS medium plain
             COMMAND ${isolated} ${here}/bench-no-fabric.sh)
verbena_test(command.bench LABELS slow COMMAND ${isolated} ${here}/bench.sh)
verbena_test(command.bench-patterns LABELS slow COMMAND ${patterns} ib 2 3 7)
verbena_test(command.bench-patterns-32 LABELS soak COMMAND ${patterns} ib 32)
verbena_test(command.bench-patterns-roce LABELS soak COMMAND ${patterns} roce 5)
foreach(preset iwarp cluster)
  verbena_test(command.bench-patterns-${preset} LABELS slow COMMAND ${patterns} ${preset} 5)
endforeach()
verbena_test(command.bench-watched LABELS plain
             COMMAND ${isolated} ${here}/watched.sh $<TARGET_FILE:bit_flipper>)

set(bench ${PROJECT_SOURCE_DIR}/cli/bench)
add_executable(test_instruments instruments.c ${bench}/meter.c ${bench}/payload.c)
target_include_directories(test_instruments PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(test_instruments PRIVATE test_harness)
verbena_test(command.instruments COMMAND test_instruments)
