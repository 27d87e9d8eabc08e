#!/bin/bash
# Pulls out a slow SCSI disk, as a USB stick is, in the middle of a copy whose command reports success
# whatever happens. Reports each status and what unstall said. Usage: unplug.sh FS...
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh

make_source 12
modprobe sd_mod
modprobe scsi_debug dev_size_mb=64 max_queue=1 lbpu=1 add_host=0
driver=/sys/bus/pseudo/drivers/scsi_debug

# delay NANOSECONDS: for each command. The driver refuses while one is under way.
delay() {
    until echo "$1" 2>/dev/null >$driver/ndelay; do sleep 0.1; done
}

# Adds a disk, and names it in $disk.
plug() {
    delay 0
    echo 1 >$driver/add_host
    until compgen -G '/sys/block/sd*' >/dev/null; do sleep 0.1; done
    disk=$(cd /sys/block && echo sd*)
    until [[ -b /dev/$disk ]]; do sleep 0.1; done
}

for fs; do
    plug
    target=/dev/$disk
    if [[ $fs != raw ]]; then
        fresh_fs "$fs" "$target" "/mnt/$fs"
        target=/mnt/$fs/copy
        sync
    fi
    echo 64 >"/sys/block/$disk/queue/max_sectors_kb"
    delay 20000000
    goal=$(($(sectors_written "$disk") + 4096))
    timeout -s KILL 60 unstall run -- \
        sh -c "dd if=/tmp/source of=$target conv=notrunc bs=128K 2>/dev/null; true" 2>/tmp/said &
    job=$!
    while (($(sectors_written "$disk") < goal)); do sleep 0.1; done
    echo offline >"/sys/block/$disk/device/state"
    echo 1 >"/sys/block/$disk/device/delete"
    status=0
    wait $job || status=$?
    figure "${fs}_status" $status
    sed "s/^/$fs: /" /tmp/said
    [[ $fs == raw ]] || umount "/mnt/$fs"
    echo -1 >$driver/add_host
done
