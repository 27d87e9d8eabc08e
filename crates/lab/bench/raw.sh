#!/bin/bash
# An image written to a raw device with dd bs=4M, beside a neighbour who writes 4 KiB synchronously
# to its far end 20 times a second. Waits are timed from when each write was sent.
#   sudo lab disk flat --fs raw -- crates/lab/bench/raw.sh UNSTALL [MIB]
set -euo pipefail
unstall=$(realpath "$1") mib=${2:-300}
readonly DISK_MIB_PER_S=40
device=${LAB_DEV:?run this under lab disk}
work=$(mktemp -dp /dev/shm)
trap 'rm -rf "$work"' EXIT
cd "$work"
head -c "${mib}M" /dev/urandom >source

backlog_kib() { awk '/^(Dirty|Writeback):/ { sum += $2 } END { print sum }' /proc/meminfo; }

# measure LABEL CMD...
measure() {
    local label=$1 neighbour job began total base peak now
    shift
    fio --name=neighbour --filename="$device" --offset=90% --rw=write --bs=4k --direct=1 \
        --invalidate=0 --rate_iops=20 --time_based --runtime=600 --thread \
        --output-format=json --output=waits >/dev/null &
    neighbour=$!
    sleep 1
    base=$(backlog_kib) began=$EPOCHREALTIME peak=$base
    "$@" &
    job=$!
    while [[ -d /proc/$job ]]; do
        now=$(backlog_kib)
        ((now < peak)) || peak=$now
        sleep 0.05
    done
    wait "$job"
    total=$(awk -v began="$began" -v ended="$EPOCHREALTIME" 'BEGIN { print ended - began }')
    kill "$neighbour"
    wait "$neighbour" || true
    printf '| %s | %.1f s | %.1f s | %s ms |\n' "$label" "$total" "$(((peak - base) * 1000 / 1024 / DISK_MIB_PER_S))e-3" \
        "$(awk '/"99.000000"/ && $3 + 0 > 0 { printf "%.0f", $3 / 1e6; exit }' waits)"
}

image=(dd if=source "of=$device" bs=4M conv=fsync status=none)
printf '| Arm | Total | Backlog | Neighbour p99 |\n|---|---:|---:|---:|\n'
measure stock "${image[@]}"
measure unstall "$unstall" run -- "${image[@]}"
