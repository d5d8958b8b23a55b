#!/bin/bash
# tools/install-packages, against stand-ins for the system's tools.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

stand_in() {
    printf '#!/bin/bash\n%s\n' "$2" >"$dir/bin/$1"
    chmod +x "$dir/bin/$1"
}

# A machine with user id $1, on which only "gcc" is installed and apt has no lists yet.
machine() {
    dir=$(mktemp -d "$tmp/machine.XXXXXX")
    mkdir "$dir/bin" "$dir/packages"
    cp "$root/tools/install-packages" "$dir"
    printf 'gcc\n' >"$dir/packages/old"
    printf 'gcc\ng++ # a comment\n\ncmake\n' >"$dir/packages/new"
    printf 'scdoc\n' >"$dir/packages/optional"
    ln -s /usr/bin/{dirname,env,sort} /bin/sed "$dir/bin"
    stand_in id "echo $1"
    stand_in dpkg-query 'echo installed gcc; echo config-files cmake; echo installed g++-12'
    stand_in apt-get "echo \"apt-get \$*\" >&2
        if [[ \$* == *update ]]; then : >'$dir/lists'; else [[ -e '$dir/lists' ]]; fi"
    installer=(env -u CI -u DEBIAN_FRONTEND PATH="$dir/bin" "$dir/install-packages")
}

test_nothing_happens_when_nothing_is_missing() {
    machine 1000
    exits 0 "${installer[@]}" old
    [[ -z $output ]] || fail "it spoke"
}

test_it_names_what_is_missing_and_renews_the_lists_only_if_it_must() {
    machine 0
    exits 0 "${installer[@]}" old new
    says 'Installing with apt-get: cmake g++' update '--no-install-recommends cmake g++'
    exits 0 "${installer[@]}" new
    never_says update
}

test_a_user_goes_through_sudo_or_is_told_what_to_ask_for() {
    machine 1000
    exits 1 "${installer[@]}" new
    says 'As root, run' 'cmake g++'
    stand_in sudo 'echo through sudo >&2; exec "$@"'
    exits 0 "${installer[@]}" new
    says 'through sudo apt-get'
}

test_a_check_installs_nothing() {
    machine 0
    exits 0 "${installer[@]}" --check old
    exits 1 "${installer[@]}" --check new optional
    says 'apt-get install --no-install-recommends cmake g++ scdoc'
    never_says 'apt-get -qq'
}

test_the_build_goes_on_without_optional_packages() {
    machine 1000
    exits 0 "${installer[@]}" old optional
    says scdoc 'They are optional'
    exits 1 "${installer[@]}" new optional
}

test_it_asks_first_on_a_terminal() {
    machine 0
    exits 1 script -qec "${installer[*]@Q} new" /dev/null <<<n
    says '[Y/n]' 'Nothing was installed'
    never_says 'apt-get -qq'
    exits 0 script -qec "${installer[*]@Q} new" /dev/null <<<''
    says '[Y/n]' 'apt-get -qq'
}

run_tests </dev/null
