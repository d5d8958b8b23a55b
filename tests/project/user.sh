# shellcheck shell=bash
# For tests that get Verbena and use it as a new user would.
# shellcheck source=../checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/../checks.sh"
unset MAKEFLAGS MAKELEVEL CMAKE_FLAGS

# copy_source FOLDER
copy_source() {
    mkdir "$1"
    tar -c -C "$root" --exclude=./.git --exclude='./build*' . | tar -x -C "$1"
}

# commit_source FOLDER: the same as a repository, since CI's copy is none.
commit_source() {
    local git=(git -C "$1" -c user.name=test -c user.email=test@example.invalid)
    copy_source "$1"
    "${git[@]}" init -q -b main
    "${git[@]}" add .
    "${git[@]}" commit -qm Import
}

# snippets LANGUAGE PAGE: the lines of its code blocks.
snippets() {
    awk -v fence='```'"$1" '/^```/ { inside = $0 == fence; next } inside' "$2"
}

# In place of the README's `sleep 1`, which is too short on a loaded machine: wait for the hello.
sleep() {
    until ss -Hltn 'sport = :7471' | grep -q . || ((SECONDS > 800)); do command sleep 0.05; done
}
export -f sleep

hello_and_bench_work() {
    # shellcheck disable=SC2016 # for the inner shell
    exits 0 bash -ec 'verbena run -- ./hello & sleep; verbena run -- ./hello localhost:7471; wait $!'
    says 'hello hello'
    # shellcheck disable=SC2016
    exits 0 bash -ec './hello & sleep; ./hello localhost:7471; wait $!'
    says 'hello hello'
    exits 0 verbena bench pingpong --verify --size 8,1M --iters 20
    says 'pingpong, 2 ranks' verified
}

# greets_and_measures PREFIX: with only what was installed there.
greets_and_measures() {
    local flags
    [[ $(command -v verbena) == "$1/bin/verbena" ]] || fail "another verbena comes first"
    cd "$tmp"
    read -ra flags < <(pkg-config --cflags --libs verbena)
    exits 0 cc "$1/share/doc/verbena/examples/hello.c" "${flags[@]}" -o hello
    hello_and_bench_work
    exits 0 "$1/share/doc/verbena/course/check" --solution 2
}
