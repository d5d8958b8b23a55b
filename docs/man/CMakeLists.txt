# The man pages, made from the headers and the --help texts, and bash completion.

set(pages ${PROJECT_BINARY_DIR}/share/man)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h *.awk
     ${PROJECT_SOURCE_DIR}/examples/hello.c)

# A cross build cannot run the command, and so has no section 1.
set(command "")
if(TARGET verbena_cli AND NOT CMAKE_CROSSCOMPILING)
  set(command $<TARGET_FILE:verbena_cli>)
endif()

add_custom_command(OUTPUT ${pages}/man7/verbena.7 DEPENDS generate ${sources} ${command}
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/generate ${pages} ${PROJECT_VERSION} ${command}
                   COMMENT "Making the man pages")
add_custom_target(verbena_man ALL DEPENDS ${pages}/man7/verbena.7)

install(DIRECTORY ${pages}/ TYPE MAN)
if(TARGET verbena_cli)
  install(FILES verbena.bash RENAME verbena
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()
