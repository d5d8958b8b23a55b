# Stock RDMA programs, run on the fabric. To repeat each 20 times: run.sh -r 20.

pkg_check_modules(MPI REQUIRED IMPORTED_TARGET ompi-c)
add_executable(mpi_ring mpi_ring.c)
target_link_libraries(mpi_ring PRIVATE PkgConfig::MPI)

set(run ${CMAKE_CURRENT_SOURCE_DIR}/run.sh)
verbena_test(stock.quick LABELS plain COMMAND ${run} devinfo ibstat rc-* ud-events xsrq-* rping* udaddy xclient)
verbena_test(stock.roce LABELS plain soak TIMEOUT 900 COMMAND ${run} -p roce)
foreach(preset ib iwarp cluster)
  verbena_test(stock.${preset} LABELS plain slow TIMEOUT 900 COMMAND ${run} -p ${preset})
endforeach()

add_subdirectory(package)

# One line of each program under --strict. `run.sh -s` runs them all.
verbena_test(stock.strict LABELS plain slow TIMEOUT 600 COMMAND ${run} -s -p ib
             rc-events ud-events srq-events xsrq-* *-lat-cm write-lat atomic-lat send-bw read-bw rping
             ucmatose udaddy xclient rstream mckey ucx-tag-bw fi-msg mpi-* dapl-ucm)
