# Ranks mix all operations under faults, and a model says which outcomes are allowed.

verbena_sources(sources .)
add_executable(model ${sources} ../support/broken_sockets.c)
target_include_directories(model PRIVATE ..)
target_link_libraries(model PRIVATE verbena)

# A run may wait out a timeout, so two go at once.
set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/../run/isolated.sh env MODEL_JOBS=2
    ${CMAKE_CURRENT_SOURCE_DIR}/seeds ${PROJECT_BINARY_DIR})
# Every setup once.
verbena_test(model.quick LABELS medium heavy TIMEOUT 600 COMMAND ${seeds} 1 4)
verbena_test(model.more LABELS slow heavy TIMEOUT 600 COMMAND ${seeds} 5 9)
# Every setup with every plan of faults.
verbena_test(model.all LABELS soak heavy TIMEOUT 2400 COMMAND ${seeds} 14 65)
