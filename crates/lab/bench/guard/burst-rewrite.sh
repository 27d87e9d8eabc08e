#!/bin/bash
# Times one file of 80 MiB written five times and then synced: stock, guarded, and guarded with
# `cap = false`.
#   target/release/lab disk flat -- crates/lab/bench/guard/burst-rewrite.sh target/release
set -euo pipefail
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$(dirname "$0")/../lab-disk.sh"

build=${1:?usage: lab disk flat -- $0 BUILD}
dir=$LAB_DIR
state=$(mktemp -d)
guard=
stop() {
    local running=$guard
    guard=
    if [[ $running ]]; then kill "$running" && wait "$running"; fi
}
trap 'stop || true; rm -r "$state"' EXIT

rewrite() {
    for _ in 1 2 3 4 5; do
        dd if=/dev/zero of="$dir/file" bs=1M count=80 conv=notrunc status=none
    done
    sync "$dir/file"
}

printf '| Guard | Time |\n|---|---:|\n'
for arm in stock 'cap = true' 'cap = false'; do
    if [[ $arm != stock ]]; then
        echo "$arm" >"$state/config"
        "$build/unstall" guard --config "$state/config" --only "$dir" --state-dir "$state" >&2 &
        guard=$!
        sleep 1
    fi
    TIMEFORMAT="| $arm | %1R s |"
    { time rewrite 2>&3; } 3>&2 2>&1
    rm "$dir/file"
    stop || { echo "$0: guard did not run to the end" >&2 && exit 1; }
done
