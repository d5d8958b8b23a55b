# Fixtures for tests of the library: see support.h. The program chooses how it links the library.

verbena_sources(sources .)
add_library(test_support OBJECT ${sources})
target_compile_definitions(test_support PRIVATE TEST_SUPPORT)
target_include_directories(test_support PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_support PUBLIC test_harness Threads::Threads)
