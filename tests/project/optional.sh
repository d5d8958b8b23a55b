#!/bin/bash
# The build goes on without its optional packages, and says what it leaves out. Without a required
# one, `make` installs nothing and gives the command that would.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"
unset MAKEFLAGS MAKELEVEL CMAKE_FLAGS

# pkg-config sees every package but the ones named.
hide() {
    local folders folder name
    IFS=: read -ra folders < <(pkg-config --variable pc_path pkg-config)
    mkdir -p "$tmp/pkgconfig"
    for folder in "${folders[@]}"; do
        cp -sf "$folder"/*.pc "$tmp/pkgconfig" 2>/dev/null || true
    done
    for name; do rm -f "$tmp/pkgconfig/$name.pc"; done
    export PKG_CONFIG_LIBDIR=$tmp/pkgconfig
}

test_make_names_a_missing_package_and_installs_nothing() {
    hide librdmacm pmix
    mkdir "$tmp/bin"
    printf '#!/bin/sh\nsed "/rdmacm/d; s/^/installed /" %s\n' "$root/tools/packages/build" \
        >"$tmp/bin/dpkg-query"
    printf '#!/bin/sh\necho ran apt-get\n' | tee "$tmp/bin/sudo" >"$tmp/bin/apt-get"
    chmod +x "$tmp"/bin/*
    exits 2 env PATH="$tmp/bin:$PATH" make -C "$root" BUILD="$tmp/build"
    says librdmacm 'apt-get install --no-install-recommends librdmacm-dev'
    never_says 'ran apt-get'
}

test_pmix_python_and_the_man_pages_are_left_out() {
    hide pmix python3 jansson yaml-0.1 libisal
    exits 0 cmake -S "$root" -B "$tmp/build" -G Ninja -DSCDOC=OFF -DVERBENA_WERROR=ON \
        -DVERBENA_TOOLS=OFF
    says 'PMIx is left out' 'The man pages are left out' 'The Python package is left out'

    # Only this file differs. Linked first, it takes the place of the one in the static library.
    exits 0 ninja -C "$tmp/build" "$root/src/group/pmix.c^"
    cat >"$tmp/join.c" <<'PROGRAM'
#include <stdio.h>
#include <verbena.h>
int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    int rc = vb_open(NULL, &ctx) ?: vb_group_join(ctx, NULL, &group);
    printf("%s: %s\n", vb_error_id(), vb_error());
    return vb_close(ctx) || rc != VB_ENOTSUP;
}
PROGRAM
    exits 0 cc -I "$root/include" "$tmp/join.c" "$(find "$tmp/build" -name pmix.c.o)" "$library" \
        -lrdmacm -libverbs -o "$tmp/join"
    exits 0 verbena run --private -- env -u VERBENA_RENDEZVOUS PMIX_RANK=0 "$tmp/join"
    says pmix: 'built without PMIx' libpmix-dev VERBENA_RENDEZVOUS
}

library=${1:?usage: optional.sh STATIC-LIBRARY}
run_tests
