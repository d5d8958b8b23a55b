# How other builds find an installed copy, and the Debian package.

# Write a pkg-config file. Its run path spares users LD_LIBRARY_PATH, and is left out under /usr.
function(verbena_pkg_config folder pc_prefix includedir)
  set(pc_libdir "\${prefix}")
  set(pc_includedir "\${prefix}")
  cmake_path(APPEND pc_libdir ${CMAKE_INSTALL_LIBDIR})
  cmake_path(APPEND pc_includedir ${includedir})
  if(NOT pc_prefix STREQUAL /usr)
    set(pc_run_path " -Wl,-rpath,\${libdir}")
  endif()
  configure_file(cmake/verbena.pc.in ${PROJECT_BINARY_DIR}/${folder}/verbena.pc @ONLY)
endfunction()

set(pc_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE up)
verbena_pkg_config(${pc_folder} ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/include)
verbena_pkg_config(package/system /usr ${CMAKE_INSTALL_INCLUDEDIR})
verbena_pkg_config(package/relocatable "\${pcfiledir}/${up}" ${CMAKE_INSTALL_INCLUDEDIR})

# `cmake --install --prefix` can change the prefix, so the choice waits until then.
install(CODE [[
  set(verbena_layout relocatable)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(verbena_layout system)
  endif()]])
install(FILES ${PROJECT_BINARY_DIR}/package/\${verbena_layout}/verbena.pc DESTINATION ${pc_folder})

include(CMakePackageConfigHelpers)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/verbena)
set(version_file ${PROJECT_BINARY_DIR}/package/verbenaConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(EXPORT verbenaTargets NAMESPACE verbena:: DESTINATION ${config_folder})
install(FILES cmake/verbenaConfig.cmake ${version_file} DESTINATION ${config_folder})

if(PROJECT_IS_TOP_LEVEL)
  install(FILES README.md CHANGELOG.md TYPE DOC)
  install(DIRECTORY docs examples TYPE DOC PATTERN man EXCLUDE PATTERN .clang-format EXCLUDE)
  install(DIRECTORY course TYPE DOC USE_SOURCE_PERMISSIONS FILES_MATCHING PATTERN tests EXCLUDE
          REGEX "\\.(c|h|md|patch|sh|yaml|conf|html|lua)$|/(check|slides)$" PATTERN broken.c EXCLUDE)
  install(SCRIPT cmake/SourceLinks.cmake
          CODE "verbena_unlink_sources([[${PROJECT_SOURCE_DIR}]] [[${CMAKE_INSTALL_DOCDIR}]])")

  # A program needs the newest forms of calls that the C library had when it was linked.
  execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc ERROR_QUIET)
  string(REGEX MATCH "[0-9.]+" glibc "${glibc}")

  set(CPACK_GENERATOR DEB)
  set(CPACK_SET_DESTDIR ON)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Verbena project")
  set(CPACK_PACKAGE_DESCRIPTION
      "A C library for RDMA, the verbena command, a course, and a software fabric\non which verbs programs run with no card, root or kernel module.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "libc6 (>= ${glibc}), libibverbs1 (>= 35), librdmacm1 (>= 23), libisal2, libjansson4, libyaml-0-2")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
      "ibverbs-providers, libibverbs-dev, librdmacm-dev, gcc | c-compiler, pkgconf")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libpmix2)
  file(WRITE ${PROJECT_BINARY_DIR}/package/triggers "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/package/triggers)
  include(CPack)
endif()
