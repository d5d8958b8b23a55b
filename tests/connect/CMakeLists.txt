# The handshake, the connection methods and joining a job.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${here}/../run/isolated.sh)

foreach(name handshake job)
  add_executable(connect_${name} ${name}.c)
  target_link_libraries(connect_${name} PRIVATE verbena_objects PkgConfig::CMOCKA)
endforeach()
foreach(name pairs storm)
  add_executable(connect_${name} ${name}.c)
  target_link_libraries(connect_${name} PRIVATE verbena PkgConfig::CMOCKA)
endforeach()

verbena_test(connect.handshake COMMAND connect_handshake)
foreach(case ib:rdmacm ib:udcm roce:oob iwarp:rdmacm)
  string(REPLACE ":" ";" parts ${case})
  list(POP_FRONT parts link method)
  verbena_test(connect.pairs.${link}.${method} COMMAND ${isolated} verbena run --topology ${link} --
               env VERBENA_METHODS=${method} connect_pairs)
endforeach()
verbena_test(connect.methods COMMAND ${isolated} ${here}/methods.sh)
verbena_test(connect.jobs COMMAND ${isolated} ${here}/jobs.sh quick)
verbena_test(connect.pmix LABELS slow plain COMMAND ${isolated} ${here}/jobs.sh pmix)
verbena_test(connect.crowd LABELS slow plain TIMEOUT 600 COMMAND ${isolated} ${here}/jobs.sh crowd)
verbena_test(connect.rxe LABELS kernel TIMEOUT 600
             COMMAND ${KERNEL_VM} --devices 2 --timeout 500 -- ${here}/jobs.sh rxe)
verbena_test(connect.siw LABELS kernel TIMEOUT 900
             COMMAND ${KERNEL_VM} --driver siw -- ${here}/jobs.sh siw)
