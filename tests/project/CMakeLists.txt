# The project's frame: its tools, and the ways in which other builds consume it.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)
set(consume ${isolated} ${here}/consume.sh)
verbena_test(project.layers LABELS plain COMMAND ${PROJECT_SOURCE_DIR}/tools/check-layers)
verbena_test(project.layers-breaks LABELS plain slow COMMAND ${here}/layers.sh)
verbena_test(project.packages LABELS plain COMMAND ${here}/packages.sh)
verbena_test(project.optional-packages LABELS medium plain
             COMMAND ${here}/optional.sh $<TARGET_FILE:verbena_static>)
verbena_test(project.reports LABELS plain COMMAND ${here}/reports.sh)
verbena_test(project.abi LABELS plain
             COMMAND ${PROJECT_SOURCE_DIR}/tools/abi check $<TARGET_FILE:verbena>)
verbena_test(project.abi-breaks LABELS plain slow COMMAND ${here}/abi.sh)
verbena_test(project.promises LABELS plain COMMAND ${isolated} ${here}/promises.sh)
verbena_test(project.install LABELS plain COMMAND ${consume} install ${PROJECT_BINARY_DIR})
verbena_test(project.demo LABELS plain COMMAND ${here}/demo.sh ${PROJECT_BINARY_DIR})
verbena_test(project.deb-from-clang LABELS slow heavy plain TIMEOUT 900 COMMAND ${consume} deb)
verbena_test(project.fetch-content LABELS soak heavy plain TIMEOUT 900 COMMAND ${consume} fetch)
verbena_test(project.arm64 LABELS slow heavy plain TIMEOUT 900 COMMAND ${here}/arm64.sh)

# consume.sh builds it in other ways; this is for the lint.
add_library(project_consumer OBJECT consumer/main.c)
target_link_libraries(project_consumer PRIVATE verbena)

add_executable(project_release_1_0 release_1_0.c)
target_include_directories(project_release_1_0 BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/abi/1.0)
target_link_libraries(project_release_1_0 PRIVATE verbena test_harness)
verbena_test(project.release-1.0 COMMAND ${isolated} verbena run --topology ib -- project_release_1_0)
verbena_test(project.release-1.0-all-transports COMMAND ${isolated} verbena run --topology ib --
             env -u VERBENA_TRANSPORTS project_release_1_0)
verbena_test(project.vm-clock LABELS plain kernel COMMAND ${here}/vm_clock.sh)
