#!/bin/bash
# In the guest: whatever release 0.1 has stored means the same to this version. An upgrade from its
# .deb keeps its guard running and its tuning in force, and a removal takes both back.
# shellcheck source=packaging/guest/lib.sh
. /build/lib.sh
unit=unstall-guard.service

is_capped() { [[ $(</sys/block/vdb/bdi/strict_limit) == 1 ]]; }
is_uncapped() { ! is_capped; }

# same WHAT EXPECTED FOUND
same() {
    [[ -n $2 ]] || fail "$1: there is nothing to compare"
    diff <(echo "$2") <(echo "$3") || fail "$1 differs"
}

speeds_are_used() {
    local speed
    speed=$(old tune /mnt --json | jq -e 'select(.speed_source == "write-test").speed_bytes_per_s')
    same "tune's speed" "remembered $speed" \
        "$(new tune /mnt --json | jq -r '"\(.speed_source) \(.speed_bytes_per_s)"')"
    same "check's speed" "$speed" \
        "$(new check --json | jq '.devices[] | select(.name == "vda").speed_bytes_per_s')"
    echo "learned speed: $speed bytes a second"
}

# reads_the_same RECORDING: both versions find the same samples in it, and give the same verdict.
reads_the_same() {
    local version columns
    for version in old new; do
        $version explain "$1" --json --csv /tmp/$version.csv >/tmp/$version.json
        jq -S '{verdict, figures, inputs}' /tmp/$version.json >/tmp/$version.summary
    done
    same "the summary of $1" "$(</tmp/old.summary)" "$(</tmp/new.summary)"
    # This version has more columns, at the end.
    columns=$(head -n 1 /tmp/old.csv | tr , '\n' | wc -l)
    same "the timeline of $1" "$(</tmp/old.csv)" "$(cut -d , -f "1-$columns" /tmp/new.csv)"
    jq -ce 'select(.verdict and .inputs[0].records > 1) | {verdict, samples: .inputs[0].records}' /tmp/new.json
}

recordings_open() {
    old record --output /tmp/copy.rec --interval 500ms -- \
        dd if=/dev/zero of=/untuned/copy bs=1M count=96 conv=fsync status=none
    rm /untuned/copy
    reads_the_same /tmp/copy.rec
}

# undoes_the_same WHAT FILTER: the new undo does what the old one would, and its items pass FILTER.
undoes_the_same() {
    local planned
    # Without a terminal, undo only shows what it would do.
    planned=$(! old undo 2>&1)
    same "the plan to undo $1" "$planned" "$(! new undo 2>&1)"
    new undo --yes --json >/tmp/undone.json
    jq -e ".complete and (.items | $2)" /tmp/undone.json >/dev/null || fail "$1: $(</tmp/undone.json)"
    echo "$1: $(jq '.items | length' /tmp/undone.json) items"
}

# restores NAME ORIGINAL: prints a filter for undo's items.
restores() { echo "any(.name == \"$1\" and .original == \"$2\" and .outcome == \"restored\")"; }
tune_with() { "$1" tune /mnt --speed 8M --apply --yes "${@:2}" >/dev/null; }

tuning_is_undone() {
    tune_with old --host
    undoes_the_same "this boot's journal" \
        "$(restores vm.dirty_ratio 20) and $(restores bdi/max_ratio_fine 1000000)"
    same "the machine after undo" "$stock" "$(settings)"
}

persisted_files_are_undone() {
    tune_with old --host --persist
    # As after a reboot: the files have set the values, and the journal is of another boot.
    rm /var/lib/unstall/tune.boot-*.json
    sed -i "s/$(</proc/sys/kernel/random/boot_id)/earlier/" /var/lib/unstall/tune.persisted.json
    undoes_the_same "the persisted files" '(map(select(.outcome == "removed")) | length == 2)
        and any(.name == "vm.dirty_ratio" and .original == "20" and .outcome == "still_live")'
    jq -r '.items[].reset // empty' /tmp/undone.json | sh -e
    same "the machine after undo's commands" "$stock" "$(settings)"
}

has_order_warning() { [[ $(new check --json) == *cap-depends-on-boot-order* ]]; }

persisted_caps_are_mended() {
    tune_with old --host --persist
    has_order_warning || fail "check does not find the old rule for the cap"
    tune_with new --persist
    ! has_order_warning || fail "tuning again has not mended the old rule"
    grep -q 'max_ratio_fine}="125000"' /etc/udev/rules.d/99-unstall.rules || fail "32 of 256 MiB is an eighth"
    new undo --yes >/dev/null
    same "the machine after both versions' tuning" "$stock" "$(settings)"
}

has_samples() { old explain --json "$1" 2>/dev/null | jq -e '.inputs[0].records > 1' >/dev/null; }

killed_guard_is_undone() {
    local guard
    old guard &
    guard=$!
    eventually is_capped
    eventually has_samples /var/lib/unstall/flight.rec
    kill -KILL $guard
    wait $guard || true
    undoes_the_same "guard's journal" \
        "map(select(.device == \"vdb\")) | $(restores bdi/strict_limit 0) and $(restores bdi/max_ratio_fine 1000000)"
    is_uncapped || fail "undo left guard's cap"
    same "the machine after guard" "$stock" "$(settings)"
    reads_the_same /var/lib/unstall/flight.rec
}

prepare_machine
fresh_fs ext4 /dev/vdb /untuned
dpkg-deb --extract /build/released/*.deb /tmp/old
dpkg-deb --extract /build/*.deb /tmp/new
# The two binaries become the commands `old` and `new`.
mkdir /tmp/bin
for version in old new; do ln -s /tmp/$version/usr/bin/unstall /tmp/bin/$version; done
PATH=$PATH:/tmp/bin
[[ $(old --version) == "unstall 0.1.0" && $(new --version) != "$(old --version)" ]] ||
    fail "these are not the two versions"
stock=$(settings)
speeds_are_used
recordings_open
tuning_is_undone
persisted_files_are_undone
persisted_caps_are_mended
killed_guard_is_undone
rm -r /var/lib/unstall

boot
dpkg --install /build/released/*.deb
old=$(sha256sum </usr/bin/unstall)
persist_tuning
tuned=$(tuning; settings)
echo 'backlog = "500ms"' >/etc/unstall/guard.toml
inside systemctl enable --now $unit
# That release's guard caps every disk.
eventually is_capped

# The packaged guard.toml has changed since, and so has this one. That is dpkg's default answer.
restarts $unit dpkg --force-confold --install /build/*.deb
running=$(inside cat "/proc/$(property $unit MainPID)/exe" | sha256sum)
[[ $running != "$old" && $running == "$(sha256sum </usr/bin/unstall)" ]] || fail "the old guard runs"
grep -q 500ms /etc/unstall/guard.toml || fail "the upgrade replaced guard.toml"
eventually status_is 'any(.devices[]; .name == "vdb" and .mode == "watching")'
eventually is_uncapped
diff <(echo "$tuned") <(tuning; settings) || fail "the upgrade changed the tuning"
inside dd if=/dev/zero of=/untuned/flood bs=4K count=6400 status=none
eventually status_is 'any(.floods[]; .device == "vdb" and .held_s > 0)'
inside unstall explain /var/lib/unstall/flight.rec* >/dev/null

dpkg --remove unstall
diff <(echo "$stock") <(settings) || fail "removal left the old version's tuning"
is_uncapped || fail "removal left a cap"
echo "upgrade: ok"
