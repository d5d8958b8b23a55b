# The Python package, as python/verbena/ in the build tree. It uses the stable ABI, so
# Pythons that are later than the one whose headers it has can import it too.

if(NOT PYTHON_INCLUDE_DIRS) # pip names the headers of the Python that it runs on.
  pkg_check_modules(PYTHON QUIET python3>=3.11)
endif()
if(NOT PYTHON_INCLUDE_DIRS)
  message(NOTICE "The Python package is left out: it needs the headers of Python 3.11 or later (Debian: python3-dev).")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/verbena)

# Links, so that an edit needs no build.
file(GLOB_RECURSE stale ${package}/*.py ${package}/*.pyi)
file(REMOVE ${stale} ${package}/py.typed)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     verbena/*.py verbena/*.pyi verbena/*.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module}
       SYMBOLIC)
endforeach()

verbena_sources(sources core)
if(NOT sources)
  add_custom_target(verbena_python)
  return()
endif()
add_library(verbena_python MODULE ${sources})
target_include_directories(verbena_python SYSTEM PRIVATE ${PYTHON_INCLUDE_DIRS})
target_compile_definitions(verbena_python PRIVATE Py_LIMITED_API=0x030b0000)
# A function outside the stable ABI is not declared, and must not be called by guesswork.
target_compile_options(verbena_python PRIVATE -Werror=implicit-function-declaration -fno-plt)
target_link_libraries(verbena_python PRIVATE verbena)
set_target_properties(verbena_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})
