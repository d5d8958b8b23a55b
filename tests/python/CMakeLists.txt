# The Python package. ThreadSanitizer cannot be loaded into a Python that was built without it.

if(NOT VERBENA_PYTHON OR VERBENA_SANITIZE MATCHES "thread|fuzzer")
  return()
endif()

set(pytest ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR})
if(VERBENA_SANITIZE MATCHES address)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(PREPEND pytest env TEST_PRELOAD=${runtime})
endif()

# python_test(NAME [TRANSPORT shm|tcp | TOPOLOGY name] [LABELS ...] [TIMEOUT seconds] FILES ...)
#
# Runs pytest on files of this folder, as python.NAME, in a network of its own. With TOPOLOGY it
# runs under `verbena run`. Otherwise it has no fabric, and every transport unless one is named.
# Options of pytest may stand among the files.
function(python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TRANSPORT;TOPOLOGY;TIMEOUT" "LABELS;FILES")
  set(place "")
  if(arg_TOPOLOGY)
    set(place verbena run --topology ${arg_TOPOLOGY} -- env TEST_TRANSPORT=rdma)
  elseif(arg_TRANSPORT)
    set(place env VERBENA_TRANSPORTS=${arg_TRANSPORT} TEST_TRANSPORT=${arg_TRANSPORT})
  endif()
  verbena_test(python.${name} LABELS ${arg_LABELS} TIMEOUT ${arg_TIMEOUT} COMMAND
               ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh ${place} ${pytest} ${arg_FILES})
endfunction()

set(transfers test_messages.py test_one_sided.py test_groups.py test_asyncio.py)
python_test(shm TRANSPORT shm FILES ${transfers} test_misuse.py)
python_test(threads LABELS medium FILES test_threads.py)
python_test(manual LABELS slow FILES test_manual.py)
python_test(tcp TRANSPORT tcp LABELS medium FILES ${transfers})
python_test(rdma TOPOLOGY ib LABELS medium FILES ${transfers} test_multicast.py test_threads.py)

python_test(device TOPOLOGY gpus LABELS medium FILES test_device.py)

python_test(describe.no-card TRANSPORT shm LABELS medium
            FILES test_discovery.py::TestNoCard test_info.py
                  --deselect tests/python/test_info.py::test_a_membership)
python_test(describe.cluster TOPOLOGY cluster LABELS medium
            FILES test_discovery.py::TestCluster test_info.py)
python_test(describe.field TOPOLOGY ${PROJECT_SOURCE_DIR}/tests/discover/topologies/field.yaml
            LABELS medium FILES test_discovery.py::TestField)

set(torch test_torch_operations.py test_torch_training.py)
python_test(torch LABELS slow TIMEOUT 600
            FILES ${torch} test_torch_groups.py test_torch_launch.py test_tensors.py)
python_test(torch.tcp TRANSPORT tcp LABELS slow FILES test_torch_operations.py)
python_test(torch.rdma TOPOLOGY ib LABELS slow FILES ${torch})

foreach(transport shm tcp)
  python_test(examples.${transport} TRANSPORT ${transport} LABELS medium FILES test_examples.py)
endforeach()
python_test(examples.rdma TOPOLOGY ib LABELS medium FILES test_examples.py)

verbena_test(python.install LABELS slow heavy plain TIMEOUT 900 COMMAND
             ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh ${CMAKE_CURRENT_SOURCE_DIR}/install.sh)
