# Collective operations, with forked ranks, on the software fabric, on the kernel's drivers, and
# over shm and tcp.

# Other suites use these too.
foreach(name job patterns)
  add_library(group_${name} OBJECT ${name}.c)
  target_link_libraries(group_${name} PRIVATE verbena test_harness)
endforeach()

foreach(name aborts bootstrap collectives deadlocks failures)
  add_executable(group_${name} ${name}.c $<TARGET_OBJECTS:group_job> $<TARGET_OBJECTS:group_patterns>)
  target_link_libraries(group_${name} PRIVATE verbena test_harness)
endforeach()

set(run ${VERBENA} run --private --)
set(cluster ${run} env TEST_HOSTS=5) # shm and tcp, below, have one host
library_test(group.collectives LABELS medium COMMAND ${cluster} group_collectives)
library_test(group.bootstrap COMMAND ${cluster} group_bootstrap)
library_test(group.deadlocks COMMAND ${run} group_deadlocks)
library_test(group.aborts COMMAND ${run} group_aborts)
library_test(group.aborts.xrc COMMAND ${run} env VERBENA_METHODS=xoob group_aborts)
library_test(group.disagreements COMMAND ${cluster} group_failures disagreeing*)
verbena_test(group.failures LABELS slow COMMAND ${cluster} group_failures)

foreach(transport shm tcp)
  set(name group.${transport})
  native_test(${name}.collectives ${transport} LABELS slow COMMAND group_collectives)
  native_test(${name}.deadlocks ${transport} LABELS slow COMMAND group_deadlocks)
  native_test(${name}.aborts ${transport} COMMAND group_aborts)
  native_test(${name}.failures ${transport} LABELS slow COMMAND group_failures)
  native_test(${name}.launched ${transport} LABELS slow
              COMMAND verbena run --native -n 7 -- group_collectives --role launched)
endforeach()
verbena_test(group.shm.with-card LABELS slow COMMAND ${run} env VERBENA_TRANSPORTS=shm,rdma,tcp
             sh -c "group_aborts && group_deadlocks && group_failures disagreeing*")

foreach(preset cluster roce iwarp)
  verbena_test(group.${preset} LABELS slow COMMAND ${VERBENA} run --topology ${preset} -n 7 --
               group_collectives --role launched)
endforeach()
set(rxe_labels kernel)
set(siw_labels soak heavy plain)
foreach(driver rxe siw)
  verbena_test(group.${driver} LABELS ${${driver}_labels} TIMEOUT 900 COMMAND
               ${KERNEL_VM} --driver ${driver} --timeout 600 -- ${CMAKE_CURRENT_SOURCE_DIR}/kernel.sh)
endforeach()
