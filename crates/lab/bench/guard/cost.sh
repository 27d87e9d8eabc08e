#!/bin/bash
# What a new guard and its children cost: while nobody writes, and then while `dd` floods the disk.
#   sudo lab disk flat -- crates/lab/bench/guard/cost.sh UNSTALL [MIB]
set -euo pipefail
shopt -s inherit_errexit
bench=$(dirname "$(realpath "$0")")/..
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$bench/lab-disk.sh"
readonly IDLE_S=10
unstall=$(realpath "$1") mib=${2:-240}
work=$(mktemp -dp /dev/shm)
# shellcheck source=crates/lab/bench/guard/lib.sh
. "$bench/guard/lib.sh"
trap 'stop_guard || true; rm -rf "$work"' EXIT

# A process's CPU clock is finer than the ticks in `stat`, and unlike `schedstat` it includes threads
# that have ended. Only `stat` has the children that have ended.
cpu_s() {
    guard_processes | python3 -c '
import os, sys, time
total = 0
for pid in map(int, sys.stdin):
    total += time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) makes it.
    fields = open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()
    total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
print(total)'
}

# measure LABEL CMD...
measure() {
    local before after began ended kib
    before=$(cpu_s) began=$EPOCHREALTIME
    "${@:2}"
    ended=$EPOCHREALTIME after=$(cpu_s)
    kib=$(guard_total VmHWM)
    awk -v label="$1" "BEGIN {
        printf \"| %s | %.2f%% | %.1f MiB |\\n\",
            label, 100 * ($after - $before) / ($ended - $began), $kib / 1024
    }"
}

start_guard "$LAB_DIR"
printf '| Guard | CPU, of a core | Peak resident |\n|---|---:|---:|\n'
measure idle sleep $IDLE_S
measure 'during a flood' dd if=/dev/zero of="$LAB_DIR/flood" bs=64K count=$((mib * 16)) conv=fsync status=none
stop_guard
