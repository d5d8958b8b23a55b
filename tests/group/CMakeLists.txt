# Collective operations, with forked ranks, on the software fabric and on the kernel's drivers.

foreach(name collectives failures)
  add_executable(group_${name} ${name}.c job.c patterns.c)
  target_link_libraries(group_${name} PRIVATE verbena PkgConfig::CMOCKA)
endforeach()

set(run ${VERBENA} run --private --)
verbena_test(group.collectives COMMAND ${run} group_collectives)
verbena_test(group.disagreements COMMAND ${run} group_failures disagreeing*)
verbena_test(group.failures LABELS slow COMMAND ${run} group_failures)
