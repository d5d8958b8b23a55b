# The man pages, made from the headers and the --help texts, and bash completion.

if(TARGET verbena_cli)
  install(FILES verbena.bash RENAME verbena
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

find_program(SCDOC scdoc)
find_package(Python3 3.9 QUIET)
if(NOT SCDOC OR NOT Python3_FOUND)
  message(NOTICE "The man pages are left out: they need scdoc and Python 3.9 (Debian: scdoc python3).")
  return()
endif()

set(pages ${PROJECT_BINARY_DIR}/share/man)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)

# A cross build cannot run the command, and so has no section 1.
set(command "")
if(TARGET verbena_cli AND NOT CMAKE_CROSSCOMPILING)
  set(command $<TARGET_FILE:verbena_cli>)
endif()

add_custom_command(OUTPUT ${pages}/man7/verbena.7
                   DEPENDS generate ${sources} ${PROJECT_SOURCE_DIR}/examples/hello.c ${command}
                   COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate ${SCDOC}
                           ${pages} ${PROJECT_VERSION} ${command}
                   COMMENT "Making the man pages")
add_custom_target(verbena_man ALL DEPENDS ${pages}/man7/verbena.7)
install(DIRECTORY ${pages}/ TYPE MAN)
