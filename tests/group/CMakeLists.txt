# Collective operations, with forked ranks, on the software fabric and on the kernel's drivers.

foreach(name aborts collectives deadlocks failures)
  add_executable(group_${name} ${name}.c job.c patterns.c)
  target_link_libraries(group_${name} PRIVATE verbena test_harness)
endforeach()

set(run ${VERBENA} run --private --)
library_test(group.collectives LABELS medium COMMAND ${run} group_collectives)
library_test(group.deadlocks COMMAND ${run} group_deadlocks)
library_test(group.aborts COMMAND ${run} group_aborts)
library_test(group.aborts.xrc COMMAND ${run} env VERBENA_METHODS=xoob group_aborts)
library_test(group.disagreements COMMAND ${run} group_failures disagreeing*)
verbena_test(group.failures LABELS slow COMMAND ${run} group_failures)

foreach(preset cluster roce iwarp)
  verbena_test(group.${preset} LABELS slow COMMAND ${VERBENA} run --topology ${preset} -n 7 --
               group_collectives --role launched)
endforeach()
foreach(driver rxe siw)
  verbena_test(group.${driver} LABELS kernel TIMEOUT 900 COMMAND ${KERNEL_VM} --driver ${driver}
               --timeout 600 -- ${CMAKE_CURRENT_SOURCE_DIR}/kernel.sh)
endforeach()
