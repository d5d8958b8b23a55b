# Registered memory on all kinds of card: which cards pin it, in how many parts, and with what flags.

verbena_sources(sources .)
add_executable(memory ${sources})
target_link_libraries(memory PRIVATE verbena test_support PkgConfig::IBVERBS ${CMAKE_DL_LIBS})

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(made ${CMAKE_CURRENT_BINARY_DIR})

# memory_test(NAME TOPOLOGY [LABELS ...] [WITH VARIABLE=VALUE ...] RUN SUITE|TEST ...)
function(memory_test name topology)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LABELS;WITH;RUN")
  library_test(memory.${name} LABELS ${arg_LABELS} COMMAND
               ${here}/../run/isolated.sh verbena run --topology ${topology} --
               env ${arg_WITH} memory ${arg_RUN})
endfunction()

foreach(number RANGE 62)
  if(NOT number EQUAL 50)
    string(APPEND other_functions "      - {name: mlx5_${number}, ports: [{link: roce}]}\n")
  endif()
  if(number LESS 39)
    string(APPEND down_cards "      - {name: mlx5_${number}, ports: [{link: ib, state: down}]}\n")
  endif()
endforeach()
configure_file(crowded.yaml.in crowded.yaml @ONLY)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS small-regions.yaml)
file(READ small-regions.yaml text)
string(REPLACE "link: ib" "link: iwarp" text "${text}")
file(GENERATE OUTPUT small-regions-iwarp.yaml CONTENT "${text}")

set(node_a TEST_HOST=node-a)
memory_test(flags ib RUN read_only ordering)
memory_test(parts ${here}/small-regions.yaml LABELS medium WITH ${node_a} RUN parts)
memory_test(boundaries ${here}/small-regions.yaml WITH ${node_a} RUN
            small_operations_work_on_both_sides_of_each_boundary_and_across_it
            messages_of_every_form_cross_the_boundaries_of_both_ends)
memory_test(crowded ${made}/crowded.yaml LABELS medium RUN crowded)
memory_test(standby ${here}/standby.yaml LABELS medium WITH ${node_a} RUN standby)
memory_test(read-only.iwarp iwarp LABELS medium RUN read_only)
memory_test(parts.iwarp ${made}/small-regions-iwarp.yaml LABELS slow WITH ${node_a} RUN parts)
memory_test(parts.xrc ${here}/small-regions.yaml LABELS slow
            WITH ${node_a} VERBENA_METHODS=xoob RUN parts)

# The other suites are about what a card pins and how, and shm and tcp pin nothing.
foreach(transport shm tcp)
  native_test(memory.read-only.${transport} ${transport} COMMAND memory read_only)
endforeach()

foreach(driver rxe siw)
  verbena_test(memory.${driver} LABELS kernel TIMEOUT 360 COMMAND ${KERNEL_VM} --driver ${driver} --
               env TEST_HOST=192.0.2.1 memory read_only privilege)
endforeach()
