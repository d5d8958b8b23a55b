# Cross-build for arm64 with Debian's gcc-aarch64-linux-gnu and the :arm64 forms of the libraries:
#
#   cmake -S . -B build/arm64 --toolchain cmake/arm64.cmake
#
# If the libraries are unpacked in a folder instead of installed, name it in PKG_CONFIG_SYSROOT_DIR.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(libraries $ENV{PKG_CONFIG_SYSROOT_DIR}/usr/lib/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/pkgconfig)
set(CMAKE_EXE_LINKER_FLAGS_INIT
    -Wl,-rpath-link,${libraries}:$ENV{PKG_CONFIG_SYSROOT_DIR}/lib/aarch64-linux-gnu)
