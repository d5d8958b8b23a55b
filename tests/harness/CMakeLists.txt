# test_harness has TEST() and main(). A program with its own main() links test_checks alone.

add_library(test_checks STATIC check.c)
target_include_directories(test_checks PUBLIC ..)

add_library(test_harness STATIC main.c fault.c)
target_compile_definitions(test_harness PRIVATE TEST_SUPPORT)
target_link_libraries(test_harness PUBLIC test_checks PRIVATE PkgConfig::CMOCKA)

add_executable(harness_sample sample.c)
target_link_libraries(harness_sample PRIVATE test_harness Threads::Threads)
verbena_test(harness COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/selftest.sh)
