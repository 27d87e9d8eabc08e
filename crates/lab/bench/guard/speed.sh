#!/bin/bash
# Floods a guarded disk while its speed falls tenfold and rises again. Prints the cap and the
# backlog at the end of each phase, and when each first came within a quarter of that.
# Each second's figures go to standard error. Takes about 40 s.
#   target/release/lab disk flat --size 8G -- crates/lab/bench/guard/speed.sh target/release
set -euo pipefail
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$(dirname "$0")/../lab-disk.sh"

build=${1:?usage: lab disk flat --size 8G -- $0 BUILD}
dir=$LAB_DIR
disk=/sys/class/block/${LAB_DEV##*/}
state=$(mktemp -d)

"$build/unstall" guard --config /dev/null --only "$dir" --state-dir "$state" >&2 &
children=($!)
finish() {
    "$build/lab" ctl --speed 1G >/dev/null
    kill "${children[@]}" || true
    wait
    rm -r "$state"
}
trap finish EXIT
sleep 1
written() { awk '{ printf "%.0f", $7 * 512 }' "$disk/stat"; }
before=$(written)
# More than the disk can take in the time.
dd if=/dev/zero of="$dir/flood" bs=1M count=7000 status=none &
children+=($!)

printf '| Speed | Cap | Reached after | Backlog | Reached after |\n|---|---:|---:|---:|---:|\n'
echo 'MiB/s second cap_MiB backlog_s' >&2
for phase in 200:6 20:14 200:12; do
    speed=${phase%:*}
    "$build/lab" ctl --speed "${speed}M" >/dev/null
    for second in $(seq "${phase#*:}"); do
        sleep 1
        backlog=$(awk -v speed="$speed" -v gone=$(($(written) - before)) \
            '/^wchar/ { printf "%.2f", ($2 - gone) / 1048576 / speed }' "/proc/${children[1]}/io")
        echo "$speed $second $(($(<"$disk/bdi/max_bytes") >> 20)) $backlog"
    done | awk '
        function reached(values,  n) {
            for (n = 1; n < NR && (values[n] - values[NR]) ^ 2 > (values[NR] / 4) ^ 2; n++);
            return n
        }
        { print >"/dev/stderr"; speed = $1; cap[NR] = $3; backlog[NR] = $4 }
        END {
            printf "| %d MiB/s | %d MiB | %d s | %.1f s | %d s |\n",
                speed, cap[NR], reached(cap), backlog[NR], reached(backlog)
        }'
done
