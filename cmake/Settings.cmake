# Compiler settings and the shape of the build tree, for every target.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# gcc clears a struct of 100 bytes with `rep stos`, which takes a tenth of a short message's time.
include(CheckCCompilerFlag)
set(clear_by_vectors -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
check_c_compiler_flag(${clear_by_vectors} VERBENA_HAS_MEMSET_STRATEGY)
if(VERBENA_HAS_MEMSET_STRATEGY)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${clear_by_vectors}>")
endif()
if(VERBENA_WERROR)
  add_compile_options(-Werror)
endif()
if(VERBENA_SANITIZE)
  add_compile_options(-fsanitize=${VERBENA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1) # These two compile faster.
  add_link_options(-fsanitize=${VERBENA_SANITIZE})
endif()
if(VERBENA_COVERAGE)
  add_link_options(--coverage)
endif()

# The build tree has the shape of an installed one, so the command finds the library and the
# software fabric the same way in both: relative to itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
file(RELATIVE_PATH VERBENA_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# Collect the C files of some folders, so that adding a file needs no edit here.
function(verbena_sources variable)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()
