# The frame of the software fabric: the launcher, topologies, faults, virtual hosts and rdma_cm.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/isolated.sh)
set(on_alpha ${isolated} verbena run --topology ${here}/lab.yaml --)

add_library(run_test_support STATIC peers.c cm_fixture.c)
target_compile_definitions(run_test_support PUBLIC LAB="${here}/lab.yaml" PRIVATE TEST_SUPPORT)
target_link_libraries(run_test_support PUBLIC test_harness PkgConfig::RDMACM PkgConfig::IBVERBS)

foreach(name host cm cm_commands)
  add_executable(run_${name}_test ${name}_test.c)
  target_link_libraries(run_${name}_test PRIVATE run_test_support)
  verbena_test(run.${name} COMMAND ${on_alpha} run_${name}_test)
endforeach()
add_executable(run_cm_survival_test cm_survival_test.c)
target_link_libraries(run_cm_survival_test PRIVATE run_test_support)
verbena_test(run.cm_survival COMMAND ${on_alpha} run_cm_survival_test ^timer_*)
add_executable(run_dead_paths_test dead_paths_test.c)
target_link_libraries(run_dead_paths_test PRIVATE run_test_support Threads::Threads)
verbena_test(run.dead_paths COMMAND ${isolated} verbena run --strict --topology ${here}/lab.yaml --
             run_dead_paths_test)
add_executable(run_routes_test routes_test.c)
target_link_libraries(run_routes_test PRIVATE run_test_support)
verbena_test(run.routes COMMAND ${isolated} verbena run --topology ${here}/routes.yaml --
             run_routes_test)
verbena_test(run.ip COMMAND ${isolated} verbena run --topology ${here}/routes.yaml -- ${here}/ip.sh)
verbena_test(run.cm_timers LABELS slow plain COMMAND ${on_alpha} run_cm_survival_test timer_*)

verbena_test(run.launcher LABELS medium stock COMMAND ${isolated} ${here}/launcher.sh)
verbena_test(run.topology LABELS stock COMMAND ${isolated} ${here}/topology.sh)
verbena_test(run.faults LABELS stock COMMAND ${on_alpha} ${here}/faults.sh)
verbena_test(run.kills LABELS soak plain TIMEOUT 900 COMMAND ${isolated} ${here}/kills.sh)
verbena_test(run.users LABELS kernel plain TIMEOUT 660
             COMMAND ${KERNEL_VM} --devices 0 --timeout 600 -- ${here}/users.sh ${PROJECT_BINARY_DIR})

add_executable(run_sysfs_test sysfs_test.c)
target_link_libraries(run_sysfs_test PRIVATE test_harness PkgConfig::IBVERBS)
verbena_test(run.sysfs LABELS stock COMMAND ${VERBENA} run --topology ${here}/sysfs.yaml -- run_sysfs_test)

# Sanitizers need large stacks, and have threads of their own.
add_executable(run_threads_test threads_test.c)
target_link_libraries(run_threads_test PRIVATE test_harness PkgConfig::IBVERBS Threads::Threads)
verbena_test(run.threads LABELS plain
             COMMAND ${isolated} verbena run --strict --topology ${here}/lab.yaml -- run_threads_test)
