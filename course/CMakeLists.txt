# The course's tests. They type the commands that a student would; this build of the programs is
# for the lint, and for the kernel lane, where compiling is slow.

set(here ${CMAKE_CURRENT_SOURCE_DIR})
find_library(DAT2 dat2 REQUIRED)

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${here} [0-9]*/raw.c */easy.c */exercise.c)
foreach(source IN LISTS programs ITEMS hellos/verbs.c hellos/rdmacm.c hellos/rsockets.c hellos/udapl.c)
  string(REGEX MATCH "(.*)/(.*)\\.c" _ ${source})
  set(target course_${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE verbena PkgConfig::IBVERBS PkgConfig::RDMACM)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${CMAKE_MATCH_2}
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_1})
endforeach()
target_link_libraries(course_hellos_udapl PRIVATE ${DAT2})

# The `cc` of the tests is this build's compiler, with its sanitizers.
set(flags "-Wall -Wextra -Wno-unused-parameter")
if(VERBENA_SANITIZE)
  string(APPEND flags " -fsanitize=${VERBENA_SANITIZE} -fno-sanitize-recover=all")
endif()
file(GENERATE OUTPUT bin/cc CONTENT "#!/bin/sh\nexec ${CMAKE_C_COMPILER} ${flags} \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                      WORLD_EXECUTE)

function(course_test name)
  verbena_test(course.${name} ${ARGN})
  if(NOT TEST course.${name})
    return()
  endif()
  set_property(TEST course.${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
               TEST_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/bin
               PKG_CONFIG_PATH=set:${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${here} */README.md)
foreach(page IN LISTS pages)
  get_filename_component(folder ${page} DIRECTORY)
  set(labels "")
  if(folder STREQUAL hellos)
    set(labels LABELS stock) # uDAPL's thread races with the program's inside librdmacm
  endif()
  course_test(${folder}.page ${labels} COMMAND ${here}/tools/replay --no-packets ${here}/${page})
  if(EXISTS ${here}/${folder}/exercise.c)
    string(REGEX REPLACE "-.*" "" number ${folder})
    course_test(${folder}.exercise LABELS slow COMMAND ${here}/tests/exercise.sh ${number})
  endif()
endforeach()

course_test(strict LABELS slow COMMAND ${here}/tests/strict.sh ${CMAKE_CURRENT_BINARY_DIR})
course_test(hellos.strict LABELS stock COMMAND ${here}/tests/strict.sh ${CMAKE_CURRENT_BINARY_DIR} hellos)

# The stock uDAPL provider is unloaded without freeing its tables.
if(VERBENA_SANITIZE MATCHES address)
  set_property(TEST course.hellos.page course.hellos.strict APPEND PROPERTY ENVIRONMENT_MODIFICATION
               ASAN_OPTIONS=path_list_append:detect_leaks=0)
endif()

if(NOT VERBENA_SANITIZE)
  course_test(tools COMMAND ${here}/tests/tools.sh)
  course_test(wrong_answers LABELS medium COMMAND ${here}/tests/wrong_answers.sh)
  add_executable(course_no_watchpoints tests/no_watchpoints.c)
  course_test(13-ordering.no_watchpoints COMMAND $<TARGET_FILE:course_no_watchpoints>
              ${here}/tools/replay ${here}/13-ordering/README.md)
  file(GLOB pages_with_packets 0[3457]-*/README.md)
  course_test(packets LABELS slow COMMAND ${here}/tools/replay ${pages_with_packets})
  course_test(slides LABELS slow COMMAND ${here}/tests/slides.sh)
  course_test(kernel LABELS soak heavy TIMEOUT 600
              COMMAND ${here}/tests/kernel.sh ${CMAKE_CURRENT_BINARY_DIR})
endif()
