#!/bin/bash
# Runs guard in the guest while SCSI disks come and go under light writes. Prints its resident size,
# descriptors, threads and share of an emulated core each minute.
#
# Usage: hot-plug.sh [MINUTES], with lab on PATH and unstall beside it.
set -euo pipefail
minutes=${1:-20}
if [[ ${2:-} != --in-guest ]]; then
    exec lab guest --kernel 6.12 --timeout "$((minutes + 5))m" "$0" "$minutes" --in-guest
fi
# shellcheck source=/dev/null
. /lab/lib.sh

modprobe sd_mod
unstall guard --state-dir /tmp/state 2>/tmp/guard.log &
guard=$!

# One disk's life. Every other one is pulled out while it is mounted.
visit() {
    modprobe scsi_debug dev_size_mb=32
    until [[ -b /dev/sda ]]; do sleep 0.5; done
    mkfs.ext4 -qF /dev/sda
    mkdir -p /tmp/disk
    mount /dev/sda /tmp/disk
    for _ in 1 2 3 4 5; do
        dd if=/dev/zero of=/tmp/disk/file bs=1M count=2 conv=fsync status=none
        sleep 2
    done
    if (($1 % 2)); then echo 1 >/sys/block/sda/device/delete; fi
    umount /tmp/disk
    sleep 3
    until rmmod scsi_debug; do sleep 1; done
}

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$guard/stat"
}

echo "minute disks resident_kib descriptors threads cpu_percent"
disks=0 SECONDS=0
for ((minute = 1; minute <= minutes; minute++)); do
    ticks=$(cpu_ticks) since=$SECONDS
    while ((SECONDS < minute * 60)); do visit $((disks++)); done
    files=("/proc/$guard/fd/"*)
    awk -v head="$minute $disks" -v files="${#files[@]}" -v ticks=$(($(cpu_ticks) - ticks)) \
        -v seconds=$((SECONDS - since)) '/^VmRSS/ { kib = $2 }
        /^Threads/ { printf "%s %d %d %d %.2f\n", head, kib, files, $2, ticks / seconds }' \
        "/proc/$guard/status"
done
kill "$guard"
wait "$guard"
figure disks_guarded "$(grep -c ': guarding' /tmp/guard.log)"
figure disks_capped "$(grep -c 'backlog capped' /tmp/guard.log)"
figure failures "$(grep -c 'not done\|cannot' /tmp/guard.log || true)"
