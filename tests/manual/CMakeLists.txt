verbena_test(manual.pages-and-completion LABELS plain
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh ${PROJECT_BINARY_DIR})
