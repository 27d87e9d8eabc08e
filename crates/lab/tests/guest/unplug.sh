#!/bin/bash
# Pulls out a slow SCSI disk, as a USB stick is, under commands that report success whatever happens.
# Reports each status and what unstall said. Usage: unplug.sh CASE...
#   vfat, ext4, raw   in the middle of a copy
#   waiting           raw, while the writer waits for input and no window is under way
#   offline           the same, but the dead disk stays listed
#   finished          by the job itself, once it has unmounted the disk
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh

make_source 12
modprobe sd_mod
modprobe scsi_debug dev_size_mb=64 max_queue=1 lbpu=1 add_host=0
driver=/sys/bus/pseudo/drivers/scsi_debug
mkfifo /tmp/paused /tmp/resumed
pause='echo >/tmp/paused; cat /tmp/resumed'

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

disable() {
    echo offline >"/sys/block/$disk/device/state"
}

pull() {
    disable
    echo 1 >"/sys/block/$disk/device/delete"
}

# start SCRIPT: runs SCRIPT under unstall, as $job.
start() {
    timeout -s KILL 60 unstall run --report /tmp/report.json -- sh -c "$1; true" 2>/tmp/said &
    job=$!
}

# How often the job's drivers have gone to sleep. They look for their disk each time.
sleeps() {
    awk '$1 == "Name:" { name = $2 }
        name == "driver" && $1 == "voluntary_ctxt_switches:" { sum += $2 }
        END { print sum + 0 }' /proc/"$(pgrep -oP "$job")"/task/*/status
}

has_slept_since() { (($(sleeps) > $1)); }

# at_the_pause CMD...: runs CMD while the job is in its $pause, once unstall has seen how things stand.
at_the_pause() {
    read -r </tmp/paused
    for _ in 1 2 3; do eventually has_slept_since "$(sleeps)"; done
    "$@"
    : >/tmp/resumed
}

# pull_during_copy TARGET
pull_during_copy() {
    echo 64 >"/sys/block/$disk/queue/max_sectors_kb"
    delay 20000000
    local goal=$(($(sectors_written "$disk") + 4096))
    start "dd if=/tmp/source of=$1 conv=notrunc bs=128K 2>/dev/null"
    while (($(sectors_written "$disk") < goal)); do sleep 0.1; done
    pull
}

# while_writer_waits CMD
while_writer_waits() {
    start "{ head -c 8192 /tmp/source; $pause; } | dd of=/dev/$disk bs=4K 2>/dev/null"
    at_the_pause "$1"
}

for name; do
    plug
    case $name in
    raw) pull_during_copy "/dev/$disk" ;;
    waiting) while_writer_waits pull ;;
    offline) while_writer_waits disable ;;
    finished)
        fresh_fs ext4 "/dev/$disk" /mnt/disk
        start "cp /tmp/source /mnt/disk; umount /mnt/disk; $pause
            echo 1 >/sys/block/$disk/device/delete"
        at_the_pause true
        ;;
    *)
        fresh_fs "$name" "/dev/$disk" "/mnt/$name"
        sync
        pull_during_copy "/mnt/$name/copy"
        ;;
    esac
    status=0
    wait "$job" || status=$?
    figure "${name}_status" $status
    sed "s/^/$name: /" /tmp/said
    sed -n "s/.*\"note\": /${name}_note: /p" /tmp/report.json
    [[ ! -d /mnt/$name ]] || umount "/mnt/$name"
    echo -1 >$driver/add_host
done
