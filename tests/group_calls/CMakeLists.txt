# Async collectives, collectives from threads, and the parts of a group.

foreach(name async parts)
  add_executable(group_${name} ${name}.c $<TARGET_OBJECTS:group_job>
                 $<TARGET_OBJECTS:group_patterns> ../support/measure.c)
  target_link_libraries(group_${name} PRIVATE verbena test_harness Threads::Threads)
  library_test(group.${name} LABELS medium COMMAND ${VERBENA} run --private --
               env TEST_HOSTS=3 group_${name})
  foreach(transport shm tcp)
    native_test(group.${transport}.${name} ${transport} LABELS slow COMMAND group_${name})
  endforeach()
endforeach()

foreach(preset cluster roce iwarp)
  verbena_test(group.parts.${preset} LABELS slow COMMAND ${VERBENA} run --topology ${preset} -n 5 --
               group_parts --role launched)
endforeach()
native_test(group.parts.address tcp LABELS slow COMMAND verbena run --native -n 5 -- env
            VERBENA_RENDEZVOUS=127.0.0.1:7500 group_parts --role launched)
native_test(group.parts.pmix shm LABELS slow plain COMMAND mpirun --oversubscribe -np 5 group_parts
            --role under_pmix)
