# A user's project. It takes Verbena from the repository at URL, or else from an installed copy.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(URL)
  include(FetchContent)
  FetchContent_Declare(verbena GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(verbena)
  add_executable(hello ${verbena_SOURCE_DIR}/examples/hello.c)
  target_link_libraries(hello verbena::verbena)
else()
  find_package(verbena REQUIRED)
endif()

add_executable(with_shared main.c)
target_link_libraries(with_shared verbena::verbena)
add_executable(with_static main.c)
target_link_libraries(with_static verbena::static)
