# verbena run --capture.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh)

add_executable(capture_traffic traffic.c)
target_link_libraries(capture_traffic PRIVATE verbs_fixture)
target_include_directories(capture_traffic PRIVATE ..)

verbena_test(capture.operations COMMAND env TEST_ONLY=quick_* ${here}/packets.sh)
verbena_test(capture.packets LABELS medium COMMAND ${here}/packets.sh)
verbena_test(capture.files LABELS slow stock COMMAND ${isolated} ${here}/files.sh)
verbena_test(capture.tools LABELS slow plain COMMAND ${isolated} ${here}/tools.sh)
