# Tagged messages: the queues alone, between two ends, and among the ranks of a job.

add_executable(tags_queues queues.c)
target_link_libraries(tags_queues PRIVATE verbena_objects test_harness)
verbena_test(tags.queues COMMAND tags_queues)

add_executable(tags_pairs pairs.c backlog.c)
target_link_libraries(tags_pairs PRIVATE verbena test_support)
add_executable(tags_ranks ranks.c $<TARGET_OBJECTS:group_job>)
target_link_libraries(tags_ranks PRIVATE verbena test_harness)

set(run ${VERBENA} run --private --)
library_test(tags.pairs LABELS medium COMMAND ${run} tags_pairs)
library_test(tags.ranks LABELS medium COMMAND ${run} tags_ranks each_* the_* a_*)
verbena_test(tags.leaving LABELS slow COMMAND ${run} tags_ranks ranks_that_leave*)
verbena_test(tags.small-buffers LABELS slow
             COMMAND ${run} env VERBENA_QUEUES=P,64,16:P,1024,16 tags_pairs pairs_*)
native_test(tags.shm.pairs shm COMMAND tags_pairs pairs_*)
native_test(tags.shm.backlog shm LABELS slow COMMAND tags_pairs backlog_*)
native_test(tags.shm.ranks shm LABELS medium COMMAND tags_ranks)
native_test(tags.tcp.pairs tcp LABELS slow COMMAND tags_pairs)
native_test(tags.tcp.ranks tcp LABELS slow COMMAND tags_ranks)
