#!/bin/bash
# The project cross-builds for arm64 without a warning. Debian's libraries are unpacked, not
# installed, so this needs no root.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

mkdir -p "$tmp/lists/partial"
cd "$tmp"
apt=(apt-get -qq -o "Dir::State::Lists=$tmp/lists" -o "Dir::Cache=$tmp"
    -o "APT::Sandbox::User=$(id -un)" -o APT::Architecture=arm64 -o APT::Architectures=arm64)
exits 0 "${apt[@]}" update
exits 0 "${apt[@]}" download libibverbs{1,-dev} librdmacm{1,-dev} libjansson{4,-dev} libisal-dev \
    libyaml-{0-2,dev} libnl-{,route-}3-{200,dev} libpmix-dev libhwloc-dev libevent-dev zlib1g-dev
for deb in *.deb; do dpkg -x "$deb" arm64; done

export PKG_CONFIG_SYSROOT_DIR=$tmp/arm64
exits 0 cmake -S "$root" -B build -G Ninja --toolchain "$root/cmake/arm64.cmake" -DVERBENA_WERROR=ON \
    -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O0
exits 0 cmake --build build
for file in bin/verbena lib/libverbena.so lib/verbena/libibverbs.so.1; do
    exits 0 readelf -h "build/$file"
    says AArch64
done
