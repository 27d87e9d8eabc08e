#!/bin/sh
set -eu

# Prints the folder of the disk whose file $1 holds $2.
disk() {
    for folder in /sys/block/*; do
        if [ -r "$folder/$1" ] && [ "$(sed 's/[[:space:]]*$//' "$folder/$1" 2>/dev/null)" = "$2" ]; then
            echo "$folder"
            return
        fi
    done
    printf 'no disk has the %s %s\n' "$1" "$2" >&2
    return 1
}

# vm.dirty_bytes: shorter stalls
echo 400000000 > /proc/sys/vm/dirty_bytes

# vm.dirty_background_ratio: shorter stalls
echo 1 > /proc/sys/vm/dirty_background_ratio

# sdb queue/scheduler: shorter stalls
found=$(disk device/wwid naa.5001)
echo none > "$found/queue/scheduler"

# sdb queue/nr_requests: shorter stalls
found=$(disk device/wwid naa.5001)
echo 8 > "$found/queue/nr_requests"

# sdb queue/max_sectors_kb: shorter stalls
found=$(disk device/wwid naa.5001)
echo 256 > "$found/queue/max_sectors_kb"

# sdb bdi/max_bytes: shorter stalls
found=$(disk device/wwid naa.5001)
echo 40000000 > "$found/bdi/max_bytes"

# sdb bdi/strict_limit: shorter stalls
found=$(disk device/wwid naa.5001)
echo 1 > "$found/bdi/strict_limit"
