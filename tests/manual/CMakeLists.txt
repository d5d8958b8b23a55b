set(here ${CMAKE_CURRENT_SOURCE_DIR})
verbena_test(manual.pages-and-completion LABELS medium plain
             COMMAND ${here}/manual.sh ${PROJECT_BINARY_DIR})
verbena_test(manual.readme LABELS slow heavy plain TIMEOUT 900
             COMMAND ${here}/../run/isolated.sh ${here}/readme.sh clone)
verbena_test(manual.readme.rxe LABELS plain kernel TIMEOUT 600
             COMMAND ${here}/readme.sh rxe ${PROJECT_BINARY_DIR})
verbena_test(manual.links-and-fragments LABELS plain COMMAND ${here}/docs.sh)

set(page ${PROJECT_SOURCE_DIR}/docs/library.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "vb_event events[^`]*" loop "${text}")
file(CONFIGURE OUTPUT echo_loop.inc CONTENT "${loop}" @ONLY)
add_executable(manual_echo echo.c)
target_include_directories(manual_echo PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(manual_echo PRIVATE verbena Threads::Threads)
verbena_test(manual.echo-loop COMMAND ${VERBENA} run --private -- manual_echo)

add_executable(manual_hello ${PROJECT_SOURCE_DIR}/examples/hello.c say_transport.c)
target_link_libraries(manual_hello PRIVATE verbena -Wl,--wrap=vb_send)
verbena_test(manual.hello-without-fabric COMMAND ${here}/hello.sh)
