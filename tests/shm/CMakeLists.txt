# What is particular to shm. The general suites run on it too.

verbena_sources(sources .)
add_executable(shm ${sources})
target_link_libraries(shm PRIVATE verbena test_support)

native_test(shm.copies shm COMMAND shm copies)
native_test(shm.access shm COMMAND shm access absence)
native_test(shm.resources shm LABELS plain COMMAND shm resources)
native_test(shm.peers shm LABELS medium COMMAND shm peers)
native_test(shm.steps shm LABELS medium plain COMMAND shm steps)
