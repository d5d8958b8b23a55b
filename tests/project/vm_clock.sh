#!/bin/bash
# The guest of tools/kernel-vm keeps time, so that timeouts in it mean what they say.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

test_the_clock_does_not_run_fast_after_a_wrong_calibration() {
    # The kernel's command line is the last argument. This rate is what a busy machine once gave.
    cat >"$tmp/qemu-system-x86_64" <<END
#!/bin/bash
exec $(command -v qemu-system-x86_64) "\${@:1:\$#-1}" "\${!#} tsc_early_khz=311576"
END
    chmod +x "$tmp/qemu-system-x86_64"
    # The real-time clock is this machine's.
    # shellcheck disable=SC2016 # the guest expands these
    PATH=$tmp:$PATH exits 0 "$root/tools/kernel-vm" --devices 0 -- sh -c '
        dmesg | grep "tsc: Detected"
        rtc=/sys/class/rtc/rtc0/since_epoch
        start=$(cat $rtc) && sleep 4 && [ $(($(cat $rtc) - start)) -ge 3 ]'
    says '311.576 MHz'
}

run_tests
