cmake_minimum_required(VERSION 3.22)
file(STRINGS include/verbena/base.h version REGEX "^#define VB_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/verbena/base.h)
project(verbena VERSION ${version} LANGUAGES C
        DESCRIPTION "Find, connect and move data over RDMA, with or without a card")

option(VERBENA_TOOLS "Build the command and the software fabric besides the library" ON)
option(VERBENA_TESTS "Build the tests, which need cmocka" OFF)
option(VERBENA_WERROR "Treat compiler warnings as errors" OFF)
option(VERBENA_COVERAGE "Count the lines that run, for tools/coverage" OFF)
set(VERBENA_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Settings.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
pkg_check_modules(PMIX REQUIRED pmix) # only its headers: the library is loaded at run time

add_subdirectory(src)
if(VERBENA_TOOLS OR VERBENA_TESTS)
  add_subdirectory(fabric)
  add_subdirectory(cli)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(docs/man)
endif()
include(cmake/Package.cmake)

if(VERBENA_COVERAGE)
  foreach(target verbena_objects verbena_model verbena_fabric)
    target_compile_options(${target} PRIVATE --coverage -fprofile-update=atomic -Og)
  endforeach()
endif()

if(VERBENA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
