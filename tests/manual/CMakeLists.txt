set(here ${CMAKE_CURRENT_SOURCE_DIR})
verbena_test(manual.pages-and-completion LABELS plain COMMAND ${here}/manual.sh ${PROJECT_BINARY_DIR})
verbena_test(manual.readme LABELS plain slow TIMEOUT 900
             COMMAND ${here}/../run/isolated.sh ${here}/readme.sh clone)
verbena_test(manual.readme.rxe LABELS plain kernel TIMEOUT 600
             COMMAND ${here}/readme.sh rxe ${PROJECT_BINARY_DIR})
verbena_test(manual.links-and-fragments LABELS plain COMMAND ${here}/docs.sh)
