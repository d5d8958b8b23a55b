# Set-ups that users of RDMA have reported from real clusters, each with its right outcome.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(run ${here}/../run/isolated.sh verbena run)

foreach(name first_rail first_card rank)
  add_executable(field_${name} ${name}.c)
  target_link_libraries(field_${name} PRIVATE verbena test_checks)
endforeach()
add_executable(field_cases failover.c forwarder.c read_only.c)
target_link_libraries(field_cases PRIVATE verbena test_support)

foreach(script routes jobs)
  library_test(field.${script} COMMAND ${here}/../run/isolated.sh ${here}/${script}.sh verbena run)
endforeach()

set(joining ${here}/../run/isolated.sh ${here}/joining.sh verbena run)
verbena_test(field.joining LABELS slow plain COMMAND ${joining})
verbena_test(field.joining.minute LABELS soak plain TIMEOUT 600 COMMAND env TEST_DELAY=65 ${joining})

library_test(field.read-only COMMAND ${run} --private -- field_cases read_only)
set(behind_gateway ${run} --topology ${here}/topologies/port-forwarder.yaml --)
library_test(field.forwarder COMMAND ${behind_gateway} field_cases forwarder)
foreach(method rdmacm oob udcm)
  library_test(field.forwarder.${method} LABELS medium
               COMMAND ${behind_gateway} env VERBENA_METHODS=${method} field_cases forwarder)
endforeach()

set(on_cluster --topology cluster -- env)
library_test(field.failover COMMAND ${run} ${on_cluster} field_cases failover)
verbena_test(field.failover.8000 LABELS soak heavy plain TIMEOUT 600
             COMMAND ${run} ${on_cluster} TEST_SCALE=large field_cases failover)
verbena_test(strict.field.failover.8000 LABELS soak heavy plain TIMEOUT 600
             COMMAND ${run} --strict ${on_cluster} TEST_SCALE=large field_cases failover)

library_test(field.rings LABELS medium COMMAND ${here}/../run/isolated.sh ${here}/rings.sh verbena run)
library_test(field.idle LABELS medium COMMAND ${here}/../run/isolated.sh ${here}/idle.sh verbena run)

add_executable(field_many_rails many_rails.c ../support/measure.c ../support/pattern.c)
target_link_libraries(field_many_rails PRIVATE verbena test_checks)
set(many_rails ${here}/../run/isolated.sh ${here}/many_rails.sh verbena run)
library_test(field.many-rails LABELS medium COMMAND ${many_rails})
# 128 MiB for each rank. That counts the stacks of the threads that look for paths.
set(at_scale prlimit --data=134217728 --stack=1048576 env TEST_HOSTS=32)
verbena_test(field.many-rails.256 LABELS soak heavy plain TIMEOUT 900
             COMMAND ${at_scale} ${many_rails})

verbena_test(field.rxe LABELS kernel TIMEOUT 400 COMMAND ${KERNEL_VM} --devices 4 -- ${here}/kernel.sh)
