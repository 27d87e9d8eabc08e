#!/bin/bash
# Copies unwrapped to each stack under one guard, and reports how much the disk had taken when the
# copy ended. Checks every copy as it lies on the disk. Usage: guard_stacks.sh MIB STACK...
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh
trap 'cat /tmp/guard.log' EXIT

make_source "$1"
shift
printf 'backlog = "200ms"\ncap = false\nqueue = false\n' >/tmp/guard.toml
unstall guard --state-dir /tmp/state --config /tmp/guard.toml 2>/tmp/guard.log &

is_watching() { [[ $(unstall status --json --state-dir /tmp/state) == *'"watching"'* ]]; }
is_idle() { ! is_watching && [[ $(unstall status --json --state-dir /tmp/state) != *'"pacing"'* ]]; }

for stack; do
    folder=/mnt/disk
    build_stack "${stack/overlay/ext4}"
    if [[ $stack == overlay ]]; then
        mkdir -p /mnt/disk/{lower,upper,work} /mnt/top
        mount -t overlay -o lowerdir=/mnt/disk/lower,upperdir=/mnt/disk/upper,workdir=/mnt/disk/work \
            overlay /mnt/top
        folder=/mnt/top
    fi
    eventually is_watching
    before=$(sectors_written vda)
    # Small blocks make it last long enough to be found where there are no events.
    dd if=/tmp/source of=$folder/copy bs=1K status=none
    figure "${stack}_written" $((($(sectors_written vda) - before) * 512))
    sync
    is_on_disk $folder/copy
    [[ $stack != overlay ]] || umount /mnt/top
    remove_stack "$stack"
    eventually is_idle
done
