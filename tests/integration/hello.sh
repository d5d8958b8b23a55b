#!/bin/bash
# The first program, built as a user would against an installed copy, and run as an ordinary user.
#
# usage: hello.sh BUILD-DIR fabric|rxe
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

chmod 755 "$tmp"
exits 0 cmake --install "$1" --prefix "$tmp/prefix"
pc=$(find "$tmp/prefix" -name verbena.pc)
read -ra flags < <(PKG_CONFIG_PATH=${pc%/*} pkg-config --cflags --libs verbena)
exits 0 cc -Wall -Werror "$root/examples/hello.c" "${flags[@]}" -o "$tmp/hello"
cd "$tmp"

# usage: greet HOST [LAUNCHER...]    The client is refused until the server listens.
cat >greet <<'GREET'
#!/bin/bash
set -e
"${@:2}" ./hello &
until reply=$("${@:2}" ./hello "$1:7471" 2>&1); do
    kill -0 $!
    ((SECONDS < 60)) || { kill $!; echo "$reply"; exit 1; }
done
wait $!
echo "$reply"
GREET
chmod +x greet
as_nobody=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)

# Its port number is fixed, so it gets a network of its own.
on_fabric() {
    mkdir -m 1777 fabrics
    local user=()
    ((EUID)) || user=("${as_nobody[@]}")
    "${user[@]}" unshare -rn true || skip "needs user and network namespaces"
    exits 0 "${user[@]}" env VERBENA_TMPDIR="$tmp/fabrics" unshare -rn sh -c \
        'ip link set lo up && ./greet localhost prefix/bin/verbena run --'
    [[ -z $(ls -A fabrics) ]] || fail "the fabric was left behind"
}

on_rxe() {
    exits 0 "$root/tools/kernel-vm" --timeout 120 -- bash -c \
        'ulimit -l 8192 && chmod 666 /dev/infiniband/* && exec "$@"' - \
        "${as_nobody[@]}" ./greet 192.0.2.1
}

"on_$2"
[[ $output == $'hello\nhello' ]] || fail "each end should have said hello"
