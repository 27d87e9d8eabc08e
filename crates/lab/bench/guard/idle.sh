#!/bin/bash
# What guard costs over 30 s in which nobody writes to its disk.
#   target/release/lab disk flat -- crates/lab/bench/guard/idle.sh target/release
set -euo pipefail
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$(dirname "$0")/../lab-disk.sh"
readonly LENGTH_S=30

build=${1:?usage: lab disk flat -- $0 BUILD}
dir=$LAB_DIR
state=$(mktemp -d)
"$build/unstall" guard --config /dev/null --only "$dir" --state-dir "$state" >&2 &
guard=$!
trap 'kill "$guard"; wait; rm -r "$state"' EXIT

cpu_ns() { cat /proc/"$guard"/task/*/schedstat | awk '{ n += $1 } END { printf "%.0f", n }'; }

sleep 2
before=$(cpu_ns)
sleep $LENGTH_S
after=$(cpu_ns)
printf '| Guard | CPU, of a core | Peak resident |\n|---|---:|---:|\n'
awk -v ns=$((after - before)) -v seconds=$LENGTH_S '/^VmHWM/ {
    printf "| idle | %.2f%% | %.1f MiB |\n", ns / seconds / 1e7, $2 / 1024
}' "/proc/$guard/status"
