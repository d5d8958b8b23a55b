# The programs that bench/run sets beside `verbena bench`. A peer whose package is missing is left
# out of the build, and bench/run then reports that it failed.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(cli ${PROJECT_SOURCE_DIR}/cli)

add_library(bench_harness STATIC harness.c pair.c ${cli}/bench/meter.c ${cli}/bench/plot.c)
target_include_directories(bench_harness PUBLIC ${cli})
target_link_libraries(bench_harness PUBLIC m)

# bench_program(NAME LIBRARY SOURCE...)
function(bench_program name library)
  if(TARGET ${library})
    add_executable(bench_${name} ${ARGN})
    target_link_libraries(bench_${name} PRIVATE bench_harness ${library})
  endif()
endfunction()

pkg_check_modules(MPI QUIET IMPORTED_TARGET ompi-c)
pkg_check_modules(LIBFABRIC QUIET IMPORTED_TARGET libfabric)
pkg_check_modules(UCX QUIET IMPORTED_TARGET ucx)

bench_program(copy bench_harness copy.c)
bench_program(draw bench_harness draw.c)
bench_program(cache_line bench_harness cache_line.c)
bench_program(socket bench_harness socket.c)
bench_program(ucx PkgConfig::UCX ucx.c)
bench_program(mpi PkgConfig::MPI mpi.c)
bench_program(libfabric PkgConfig::LIBFABRIC libfabric.c)
bench_program(tags verbena tags.c)
bench_program(count_verbena verbena count.c count_verbena.c)
bench_program(footprint verbena footprint.c footprint_verbs.c)
target_link_libraries(bench_footprint PRIVATE PkgConfig::IBVERBS Threads::Threads ${CMAKE_DL_LIBS})
bench_program(count_ucx PkgConfig::UCX count.c count_ucx.c)

verbena_test(bench.statistics LABELS plain
             COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_statistics.py)
verbena_test(bench.footprint LABELS medium plain
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/footprint ${PROJECT_BINARY_DIR} --check)
