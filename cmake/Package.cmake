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
  set(CPACK_GENERATOR DEB)
  set(CPACK_SET_DESTDIR ON)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Verbena project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6, libibverbs1, librdmacm1, libjansson4, libyaml-0-2")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ibverbs-providers, libibverbs-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libpmix2)
  include(CPack)
endif()
