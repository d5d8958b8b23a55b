# Reductions, against a plain reference and against Open MPI.

pkg_check_modules(MPI REQUIRED IMPORTED_TARGET ompi-c)
set(isolated ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh)
set(run ${VERBENA} run --private --)

add_library(reduce_reference STATIC reference.c)
target_include_directories(reduce_reference PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(reduce_reference PUBLIC m)

add_executable(reduce_kernels kernels.c)
target_link_libraries(reduce_kernels PRIVATE verbena_objects reduce_reference test_harness)
verbena_test(reduce.kernels COMMAND reduce_kernels)

add_executable(reduce_calls flush.c interrupts.c refusals.c results.c same_bits.c trial.c
               $<TARGET_OBJECTS:group_job>)
target_link_libraries(reduce_calls PRIVATE verbena reduce_reference test_harness)
set(cluster ${run} env TEST_HOSTS=4) # shm and tcp, below, have one host
library_test(reduce.calls COMMAND ${cluster} reduce_calls few_* flush interrupts refusals)
verbena_test(reduce.same_bits LABELS medium COMMAND ${isolated} ${run} reduce_calls transport_*)
verbena_test(reduce.memlock LABELS medium COMMAND ${VERBENA} run --private --topology
             ${PROJECT_SOURCE_DIR}/tests/command/limited.yaml -- reduce_calls memlock_*)
verbena_test(reduce.more_ranks LABELS slow COMMAND ${cluster} reduce_calls more_* many_*)
foreach(transport shm tcp)
  native_test(reduce.${transport} ${transport} LABELS medium
              COMMAND reduce_calls few_* more_* flush interrupts)
endforeach()
verbena_test(reduce.seeds LABELS soak TIMEOUT 900
             COMMAND ${cluster} TEST_ROUNDS=20 reduce_calls few_* more_* many_* interrupts)

add_executable(reduce_beside_mpi beside_mpi.c)
target_link_libraries(reduce_beside_mpi PRIVATE verbena reduce_reference test_checks PkgConfig::MPI)
# The avx operators of Open MPI 4.1 saturate sums of 8 and 16 bits, where its plain ones wrap.
verbena_test(reduce.mpi LABELS medium plain COMMAND ${isolated} mpirun --oversubscribe -np 3
             --mca pml ob1 --mca btl vader,self --mca mpi_yield_when_idle 1 --mca op ^avx
             reduce_beside_mpi)

add_executable(heat ${PROJECT_SOURCE_DIR}/examples/heat.c)
target_link_libraries(heat PRIVATE verbena)
add_executable(heat_mpi ${PROJECT_SOURCE_DIR}/examples/heat_mpi.c)
target_link_libraries(heat_mpi PRIVATE PkgConfig::MPI)
verbena_test(reduce.heat LABELS medium plain COMMAND ${isolated} ${CMAKE_CURRENT_SOURCE_DIR}/heat.sh)
library_test(reduce.heat.fabric LABELS medium COMMAND ${VERBENA} run --private -n 6 -- heat)
