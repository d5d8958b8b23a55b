# The fabric on a real wire. Port 4791 is one for each address, so every test has a network of its
# own: loopback from ${isolated}, or two namespaces and a veth pair from ${namespaces}.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolated ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh)
set(namespaces ${here}/namespaces.sh)
