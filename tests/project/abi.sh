#!/bin/bash
# tools/abi notices every change to the API, and takes into the baseline only those that break nobody.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

copy() {
    cd "$(mktemp -d "$tmp/tree.XXXXXX")"
    mkdir tools
    cp -r "$root"/{abi,include} .
    cp "$root/tools/abi" tools
}

# edit HEADER SCRIPT
edit() { sed -i -E "$2" "include/verbena/$1"; }

# refused TEXT: the check fails and names it, and no update gets past it.
refused() {
    exits 1 tools/abi check
    says "$1"
    exits 1 tools/abi update
    says "$1"
    exits 0 cmp abi/baseline.xml "$root/abi/baseline.xml"
}

accepted() {
    exits 1 tools/abi check
    says "$1" 'tools/abi update'
    exits 0 tools/abi update
    exits 0 tools/abi check
}

# breaks TEXT HEADER SCRIPT
breaks() {
    copy
    edit "$2" "$3"
    refused "$1"
}

test_a_function_can_neither_go_nor_change() {
    breaks vb_wake context.h '/^VB_API int vb_wake/d'
    breaks vb_wake context.h 's/vb_wake\(vb_ctx \*ctx/&, int more/'
    breaks vb_poll context.h 's/int timeout_ms\)/long timeout_ms)/'
    breaks vb_fd context.h 's/int vb_fd/void vb_fd/'
}

test_a_field_can_neither_move_nor_change() {
    breaks vb_op base.h 's/^    void \*user;/    uint64_t first;\n&/'
    breaks vb_rail endpoint.h 's/uint64_t guid, peer_guid/uint64_t peer_guid, guid/'
    breaks vb_port ports.h 's/uint16_t sm_lid/int16_t sm_lid/'
    breaks is_self multicast.h 's/is_self/is_me/'
}

test_a_field_at_the_end_excuses_no_other_change() {
    breaks vb_op base.h 's/uint64_t value;/int64_t value;/; s/^\} vb_op;/    uint64_t last;\n&/'
}

test_a_constant_can_neither_go_nor_change() {
    breaks VB_GID_ROCE_V2 ports.h 's/VB_GID_ROCE_V2 3/VB_GID_ROCE_V2 4/'
    breaks VB_QUIET base.h '/define VB_QUIET/d'
}

test_an_event_grows_only_into_its_reserve() {
    breaks vb_event context.h 's/^\} vb_event;/    uint64_t last;\n&/'
    copy
    edit context.h 's/uint32_t reserved\[3\]/uint32_t last, reserved[2]/'
    accepted last
}

test_an_option_struct_grows_at_its_end_without_padding() {
    breaks padding base.h 's/^\} vb_op;/    uint32_t last;\n&/'
    copy
    edit base.h 's/^\} vb_op;/    uint64_t last;\n&\n#define VB_LAST 7/'
    accepted last
}

test_a_new_function_needs_a_new_stanza() {
    breaks vb_novel base.h 's/^VB_API const char \*vb_version.*/&\nVB_API int vb_novel(void);/'
    sed -i 's/vb_wake;/& vb_novel;/' abi/verbena.map
    refused vb_novel
    cp "$root/abi/verbena.map" abi
    echo 'VERBENA_1.999 { global: vb_novel; } VERBENA_1.0;' >>abi/verbena.map
    accepted vb_novel
}

test_a_library_must_export_what_the_headers_declare() {
    copy
    echo 'int vb_stray;' | cc -shared -x c - -o other.so
    exits 1 tools/abi check other.so
    says '< vb_send@@VERBENA_1.0' '> vb_stray'
}

run_tests
