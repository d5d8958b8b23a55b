# The programs that bench/run sets beside `verbena bench`. A peer whose package is missing is left
# out of the build.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(cli ${PROJECT_SOURCE_DIR}/cli)

add_library(bench_harness STATIC harness.c pair.c ${cli}/bench/meter.c ${cli}/bench/plot.c)
target_include_directories(bench_harness PUBLIC ${cli})
target_link_libraries(bench_harness PUBLIC m Threads::Threads)

# bench_program(NAME LIBRARY SOURCE...)
function(bench_program name library)
  if(TARGET ${library})
    add_executable(bench_${name} ${ARGN})
    target_link_libraries(bench_${name} PRIVATE bench_harness ${library})
  endif()
endfunction()

# These builds use the system's peers. bench/peers builds the same programs for newer ones.
pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
pkg_check_modules(libfabric QUIET IMPORTED_TARGET libfabric)
pkg_check_modules(ucx QUIET IMPORTED_TARGET ucx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS peer-programs)
file(STRINGS peer-programs lines REGEX "^[a-z]")
foreach(line IN LISTS lines)
  separate_arguments(sources UNIX_COMMAND ${line})
  list(POP_FRONT sources name peer)
  bench_program(${name} PkgConfig::${peer} ${sources})
endforeach()

bench_program(copy bench_harness copy.c)
bench_program(draw bench_harness draw.c)
bench_program(cache_line bench_harness cache_line.c)
bench_program(socket bench_harness socket.c)
bench_program(pipe bench_harness pipe.c)
bench_program(threads_verbena verbena threads.c threads_verbena.c)
bench_program(stream_verbena verbena stream.c stream_verbena.c)
bench_program(long_message verbena long_message.c)
bench_program(tags verbena tags.c)
bench_program(all_reduce verbena all_reduce.c)
add_library(bench_binding MODULE binding.c)
target_link_libraries(bench_binding PRIVATE bench_harness verbena)
set_target_properties(bench_binding PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
bench_program(count_verbena verbena count.c count_verbena.c)
bench_program(one_sided_verbena verbena one_sided.c one_sided_verbena.c)
bench_program(one_sided_verbs PkgConfig::IBVERBS one_sided.c one_sided_verbs.c)
bench_program(put_burst verbena put_burst.c)
bench_program(footprint verbena footprint.c footprint_verbs.c)
target_link_libraries(bench_footprint PRIVATE PkgConfig::IBVERBS Threads::Threads ${CMAKE_DL_LIBS})

verbena_test(bench.statistics LABELS plain
             COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_statistics.py)
verbena_test(bench.footprint LABELS medium plain
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/footprint ${PROJECT_BINARY_DIR} --check)
