# Each folder here with a CMakeLists.txt is a suite.
#
# A test's label says when it runs:
#
#   label    in the plain build   under sanitizers
#   none     make test            make check
#   medium   make check           make check
#   slow     make check           make soak
#   kernel   make check           never
#   soak     make soak            make soak
#
# Further labels: `plain` tests are left out of sanitizer builds, and `stock` ones out of
# ThreadSanitizer's, since a fabric built with it cannot start threads in a program that was not.
# A `heavy` test keeps a processor busy for long, so it starts early, and few run at once.
#
# Exit status 77 means skipped, and the test prints why. CI runs every test as an ordinary user and
# fails on a skip, so one that needs root belongs in the kernel lane.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(VERBENA $<TARGET_FILE:verbena_cli>)
set(KERNEL_VM ${PROJECT_SOURCE_DIR}/tools/kernel-vm)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/home)

# These tests wait for timeouts, and compute for at most a sixth of their time. They start early and
# take few slots, so that they neither keep the processors idle nor finish last.
string(JOIN | SLEEPING_TESTS
       connect.jobs connect.ranks failure.*job.once.* field.joining group.*deadlocks group.*failures
       integration.all.* integration.*closing integration.card-removal integration.losses.*
       integration.no-ud.* integration.*survival recovery.dropped-sends.* run.cm_timers
       run.dead_paths tags.leaving .*shm.with-card wire.cm.timers)
if(VERBENA_SANITIZE)
  set(USUAL_SLOTS 8)
  set(SLEEPING_SLOTS 3)
else()
  set(USUAL_SLOTS 4)
  set(SLEEPING_SLOTS 1)
endif()

# verbena_test(NAME [LABELS ...] [TIMEOUT seconds] COMMAND ...)
# The command finds `verbena` and the test programs on its PATH. harness/clean-env removes the
# user's environment.
function(verbena_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "LABELS;COMMAND")
  if(VERBENA_SANITIZE AND "plain" IN_LIST arg_LABELS)
    return()
  endif()
  if(VERBENA_SANITIZE MATCHES thread AND "stock" IN_LIST arg_LABELS)
    return()
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 240)
  endif()
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/harness/clean-env ${arg_COMMAND})
  set(path ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR}:${PROJECT_BINARY_DIR}/tests/bin)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT}
                       SKIP_RETURN_CODE 77)
  set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION TEST_PATH=set:${path}
               TEST_HOME=set:${PROJECT_BINARY_DIR}/tests/home PKG_CONFIG_PATH=unset:)
  # Stop at a race even if nobody reads the status, do not linger, and let children start threads.
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
               TSAN_OPTIONS=path_list_prepend:halt_on_error=1:atexit_sleep_ms=0:die_after_fork=0)
  # These are slots of tools/run-tests. A test with a COST starts early.
  if(arg_LABELS MATCHES "kernel|heavy")
    set_tests_properties(${name} PROPERTIES PROCESSORS 12 COST ${arg_TIMEOUT})
  elseif(name MATCHES "^(strict\\.)?(${SLEEPING_TESTS})$")
    set_tests_properties(${name} PROPERTIES PROCESSORS ${SLEEPING_SLOTS} COST 100)
  else()
    set_tests_properties(${name} PROPERTIES PROCESSORS ${USUAL_SLOTS})
  endif()
endfunction()

# These tests of the library are dear, and mostly vary what others check. They count as slow, and
# their twins run in the soak.
string(JOIN | DEAR_VARIANTS
       connect.choices field.rings field.routes integration.crowds
       "integration.mix.ib.(rdmacm.[PS]|oob.S|udcm.[PS])" integration.mix.iwarp.rdmacm.S
       recovery.repeats.mixed scale.xrc.one-queue scale.xrc.suspended)

# library_test(), with the same arguments, also adds a twin, strict.NAME, that runs on the hardest
# card, unless the test is slow. Its command must contain `run` once, as in `verbena run`.
set(STANDING_FAULT "ack-loss 1%")
function(library_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "LABELS;COMMAND")
  set(labels ${arg_LABELS})
  set(twin_tier slow)
  if(name MATCHES "^(${DEAR_VARIANTS})$")
    set(labels slow)
    set(twin_tier soak)
  endif()
  verbena_test(${name} LABELS ${labels} TIMEOUT ${arg_TIMEOUT} COMMAND ${arg_COMMAND})
  if(arg_LABELS MATCHES "slow|soak")
    return()
  endif()
  list(FIND arg_COMMAND run at)
  math(EXPR at "${at} + 1")
  list(INSERT arg_COMMAND ${at} --strict --fault ${STANDING_FAULT})
  verbena_test(strict.${name} LABELS ${twin_tier} plain TIMEOUT 900 COMMAND
               env TEST_STANDING_FAULT=${STANDING_FAULT} VERBENA_ACK_TIMEOUT=14 ${arg_COMMAND})
endfunction()

# native_test(NAME TRANSPORT [LABELS ...] [TIMEOUT seconds] COMMAND ...) runs a test of the library
# over shm or tcp, with no fabric, in a network of its own.
function(native_test name transport)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TIMEOUT" "LABELS;COMMAND")
  verbena_test(${name} LABELS ${arg_LABELS} TIMEOUT ${arg_TIMEOUT} COMMAND
               ${PROJECT_SOURCE_DIR}/tests/run/isolated.sh
               env VERBENA_TRANSPORTS=${transport} TEST_TRANSPORT=${transport} ${arg_COMMAND})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

add_subdirectory(${PROJECT_SOURCE_DIR}/course ${PROJECT_BINARY_DIR}/course)
if(NOT VERBENA_SANITIZE)
  add_subdirectory(${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR}/bench)
endif()
