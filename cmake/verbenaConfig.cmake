# find_package(verbena) gives verbena::verbena, the shared library, and verbena::static.
include(${CMAKE_CURRENT_LIST_DIR}/verbenaTargets.cmake)
