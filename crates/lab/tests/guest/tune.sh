#!/bin/bash
# `unstall tune` and `unstall undo` against a real kernel, sysctl and udev.
# vda is a plain disk, vdb to vdd make a RAID 5, and vde is the one path of a multipath device.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
shopt -s nullglob
export LC_ALL=C

# values FILE...: prints FILE:VALUE for each that this kernel has.
values() { grep -sH '' "$@" || true; }
limits() { values /proc/sys/vm/dirty_*; }
queue() { values /sys/block/"$1"/queue/{scheduler,nr_requests,max_sectors_kb,wbt_lat_usec}; }
# The kernel stores a cap as a ratio. max_bytes is that share of a limit that moves with free memory.
everything() {
    limits
    values /sys/block/*/queue/{scheduler,nr_requests,max_sectors_kb,wbt_lat_usec,read_ahead_kb} \
        /sys/block/*/bdi/{min_ratio,max_ratio,max_ratio_fine,strict_limit}
}
persisted() { echo /etc/sysctl.d/* /etc/udev/rules.d/*; }

# same WHAT BEFORE AFTER
same() { [[ $2 == "$3" ]] || fail "$1:"$'\n'"$(diff <(echo "$2") <(echo "$3"))"; }

# window DISK: prints how many KiB its queue can hold.
window() {
    echo $(($(<"/sys/block/$1/queue/nr_requests") * $(<"/sys/block/$1/queue/max_sectors_kb")))
}

tune() { unstall tune "$@" --speed 8M --apply --yes; }

# round_trip SYSCTL...: from these limits, tune changes the host and the disk, and undo restores both.
round_trip() {
    local before limits_before window_before
    sysctl -q "$@"
    before=$(everything) limits_before=$(limits) window_before=$(window vda)
    tune /mnt/plain --host
    [[ $(limits) != "$limits_before" ]] || fail "from $*, the limits are as they were"
    (($(window vda) < window_before)) || fail "from $*, the queue is as long as it was"
    unstall undo --yes
    same "undo did not restore $*" "$before" "$(everything)"
}

restores_exactly() {
    round_trip vm.dirty_bytes=500000001 vm.dirty_background_ratio=9
    # A value of the administrator's own comes back, not the kernel's default.
    echo mq-deadline >/sys/block/vda/queue/scheduler
    echo 100 >/sys/block/vda/queue/nr_requests
    echo 512 >/sys/block/vda/queue/max_sectors_kb
    echo 70 >/sys/block/vda/bdi/max_ratio
    round_trip vm.dirty_ratio=61 vm.dirty_background_bytes=150000001
}

# spares DIR DISK...: tune changes something for DIR, but none of these queues.
spares() {
    local dir=$1 before queues disk
    shift
    before=$(everything) queues=$(for disk; do queue "$disk"; done)
    tune "$dir" --host
    [[ $(everything) != "$before" ]] || fail "nothing was changed for $dir"
    same "a queue under $dir was changed" "$queues" "$(for disk; do queue "$disk"; done)"
    unstall undo --yes
    same "undo did not restore $dir" "$before" "$(everything)"
}

spares_raid5_and_multipath() {
    modprobe -a raid456 dm-multipath dm-round-robin
    mdadm --create /dev/md0 --quiet --run --assume-clean --level 5 --raid-devices 3 \
        --metadata 1.2 /dev/vd[bcd]
    dmsetup create paths --noudevsync --uuid mpath-lab \
        --table "0 $(blockdev --getsz /dev/vde) multipath 0 0 1 1 round-robin 0 1 1 /dev/vde 1"
    mkdir /mnt/{raid5,multipath}
    mkfs.ext4 -q -O ^has_journal -E nodiscard /dev/md0 8M
    mkfs.ext4 -q -O ^has_journal -E nodiscard /dev/dm-0 8M
    mount /dev/md0 /mnt/raid5
    mount /dev/dm-0 /mnt/multipath
    spares /mnt/raid5 md0 vdb vdc vdd
    spares /mnt/multipath dm-0 vde
}

# plug bind|unbind DEVICE: a disk that is plugged in again has the kernel's defaults.
plug() { echo "$2" >"/sys/bus/virtio/drivers/virtio_blk/$1"; }

persists() {
    local tuned_limits tuned_queue other_queue cap=0 device
    device=$(basename "$(readlink /sys/block/vda/device)")
    tune /mnt/plain --host --persist
    tuned_limits=$(limits) tuned_queue=$(queue vda) other_queue=$(queue vdb)
    if [[ -e /sys/block/vda/bdi/strict_limit ]]; then cap=$(</sys/block/vda/bdi/max_bytes); fi

    umount /mnt/plain
    plug unbind "$device"
    sysctl -q vm.dirty_ratio=20 vm.dirty_background_ratio=10
    [[ $(limits) != "$tuned_limits" ]] || fail "the limits were not reset"
    sysctl -q --system
    same "sysctl --system did not bring the limits back" "$tuned_limits" "$(limits)"

    /lib/systemd/systemd-udevd --daemon --resolve-names=never
    plug bind "$device"
    udevadm trigger --action=add /sys/block/vdb
    udevadm settle
    same "udev did not bring the queue back" "$tuned_queue" "$(queue vda)"
    same "udev changed another disk" "$other_queue" "$(queue vdb)"
    if ((cap)); then
        figure cap_applied "$cap"
        figure cap_replugged "$(</sys/block/vda/bdi/max_bytes)"
        figure strict_replugged "$(</sys/block/vda/bdi/strict_limit)"
    fi

    unstall undo --yes
    same "undo left files" "" "$(persisted)"
}

mkdir -p /etc/sysctl.d /etc/udev/rules.d
fresh_fs ext4 /dev/vda /mnt/plain
restores_exactly
spares_raid5_and_multipath
same "files were written without --persist" "" "$(persisted)"
persists
