# Finding ports and routes: units, mock cards, the software fabric and the kernel's drivers.

foreach(name text selector cards)
  add_executable(discover_${name} ${name}.c)
  target_link_libraries(discover_${name} PRIVATE verbena_objects test_harness)
  verbena_test(discover.${name} COMMAND discover_${name})
endforeach()

foreach(name attributes pingpong)
  add_executable(discover_${name} ${name}.c queue.c)
  target_link_libraries(discover_${name} PRIVATE verbena test_checks PkgConfig::IBVERBS PkgConfig::RDMACM)
endforeach()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
foreach(name info resolve verbs doctor)
  verbena_test(discover.${name} COMMAND ${here}/${name}.sh)
endforeach()
verbena_test(discover.connect LABELS medium COMMAND ${here}/connect.sh)
verbena_test(discover.rxe LABELS kernel COMMAND ${KERNEL_VM} --devices 2 -- ${here}/kernel.sh rxe)
verbena_test(discover.siw LABELS kernel TIMEOUT 900
             COMMAND ${KERNEL_VM} --driver siw --devices 2 -- ${here}/kernel.sh siw)
