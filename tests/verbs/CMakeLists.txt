# The software device, tested through plain libibverbs.

add_library(verbs_fixture STATIC fixture.c ends.c child.c explained.c stepper.c)
target_compile_definitions(verbs_fixture PRIVATE TEST_SUPPORT)
target_link_libraries(verbs_fixture PUBLIC PkgConfig::IBVERBS test_harness Threads::Threads)

foreach(program planted acks slow_motion
                transfers failures mistakes processes interruptions threads xrc scale faults cards
                networks iwarp exhaustion forks batches steps cm_steps execs remapping registering
                device_memory)
  add_executable(verbs_${program} ${program}.c)
  target_link_libraries(verbs_${program} PRIVATE verbs_fixture)
endforeach()
foreach(program networks iwarp cm_steps)
  target_link_libraries(verbs_${program} PRIVATE PkgConfig::RDMACM)
endforeach()

foreach(link ib roce)
  set(run ${VERBENA} run --topology ${link})
  verbena_test(verbs.transfers.${link} COMMAND ${run} -- verbs_transfers)
  verbena_test(verbs.failures.${link} COMMAND ${run} -- verbs_failures)
  verbena_test(verbs.mistakes.${link}
               COMMAND ${run} --explain=${CMAKE_CURRENT_BINARY_DIR}/${link}.log -- verbs_mistakes)
endforeach()
foreach(program processes threads xrc scale batches)
  verbena_test(verbs.${program} COMMAND ${VERBENA} run --private -- verbs_${program})
endforeach()
verbena_test(verbs.interruptions LABELS medium COMMAND ${VERBENA} run --private -- verbs_interruptions)
# A sanitizer's allocator may be locked in the child of a program with threads.
verbena_test(verbs.forks LABELS plain COMMAND ${VERBENA} run --private -- verbs_forks)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
verbena_test(verbs.faults
             COMMAND ${VERBENA} run --topology ${here}/two-cards.yaml --seed 1 -- verbs_faults)
verbena_test(verbs.cards COMMAND ${VERBENA} run --topology ${here}/odd-cards.yaml -- verbs_cards)
verbena_test(verbs.networks
             COMMAND ${VERBENA} run --topology ${here}/networks.yaml
                     --explain=${CMAKE_CURRENT_BINARY_DIR}/networks.log -- verbs_networks)
verbena_test(verbs.strict LABELS slow COMMAND ${here}/strict.sh)
verbena_test(verbs.slow_motion COMMAND
             ${VERBENA} run --topology ${here}/timing.yaml --slow-motion 1000 -- verbs_slow_motion)
set(two_cards ${VERBENA} run --topology ${here}/two-cards.yaml)
verbena_test(verbs.acks COMMAND ${two_cards} -- verbs_acks)
verbena_test(verbs.acks.strict COMMAND ${two_cards} --strict -- verbs_acks)
verbena_test(verbs.acks.slow_motion COMMAND ${two_cards} --slow-motion 1 -- verbs_acks)
verbena_test(verbs.iwarp COMMAND ${VERBENA} run --topology iwarp -- verbs_iwarp)

# A restartable sequence would start again at each step, and a string instruction take one a byte.
set(tunables glibc.pthread.rseq=0:glibc.cpu.x86_rep_stosb_threshold=0x1000000)
verbena_test(verbs.steps LABELS soak heavy plain TIMEOUT 900 COMMAND ${VERBENA} run --private --
             env GLIBC_TUNABLES=${tunables} LD_BIND_NOW=1 verbs_steps)
verbena_test(verbs.cm_steps LABELS slow plain COMMAND ${VERBENA} run --private -- verbs_cm_steps)
verbena_test(verbs.execs LABELS plain COMMAND ${VERBENA} run --private -- verbs_execs)
verbena_test(verbs.remapping COMMAND ${VERBENA} run --private -- verbs_remapping)
verbena_test(verbs.registering LABELS plain COMMAND ${VERBENA} run --private -- verbs_registering)
verbena_test(verbs.surroundings LABELS slow plain
             COMMAND ${here}/surroundings.sh $<TARGET_FILE:verbena_fabric>)
verbena_test(verbs.pyverbs LABELS slow plain COMMAND ${here}/pyverbs.sh)
verbena_test(verbs.scenarios.rxe LABELS kernel plain TIMEOUT 600
             COMMAND ${KERNEL_VM} -- sh -c "verbs_transfers && verbs_failures")

add_executable(verbs_limits limits.c)
target_link_libraries(verbs_limits PRIVATE verbs_fixture)
set(run ${VERBENA} run --topology ${here}/limits.yaml -- verbs_limits)
verbena_test(verbs.limits COMMAND ${run} ^each_reported_limit*)
verbena_test(verbs.limits.full LABELS soak plain COMMAND ${run} each_reported_limit*)

add_executable(verbs_buffers buffers.c)
target_link_libraries(verbs_buffers PRIVATE verbs_fixture ${CMAKE_DL_LIBS})
verbena_test(verbs.buffers COMMAND ${VERBENA} run --private -- verbs_buffers)

set(run ${VERBENA} run --topology ${here}/device_memory.yaml)
set(log ${CMAKE_CURRENT_BINARY_DIR}/device_memory)
verbena_test(verbs.device_memory COMMAND ${run} --explain=${log}.log -- verbs_device_memory)
verbena_test(verbs.device_memory.strict
             COMMAND ${run} --strict --explain=${log}.strict.log -- verbs_device_memory ^mistake_*)
