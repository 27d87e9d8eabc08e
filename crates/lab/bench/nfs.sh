#!/bin/bash
# Copies to a `sync` export over a delayed link, beside the server disk's own speed. Runs in the guest:
#   cargo build --release -p unstall -p unstall-lab
#   cargo build --release -p unstall-writer --example copy
#   lab guest --kernel 6.12 --disk 1G@8M crates/lab/bench/nfs.sh MIB VERSION DELAY LINK [WAY...]
# DELAY is each way, as 5ms. LINK is a rate, as 100mbit. A WAY is one of the functions `by_*`.
# Client and server share one page cache, so the backlog is read from the mount's own account.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
mib=$1 version=$2 delay=$3 link=$4
shift 4
(($#)) || set -- stock run no_shim library

fresh_fs ext4 /dev/vda /srv
nfs_serve /srv
nfs_mount /srv /mnt/nfs "vers=$version"
tc qdisc replace dev lo root netem limit 100000 delay "$delay" rate "$link"
account=/sys/kernel/debug/bdi/$(mountpoint -d /mnt/nfs)/stats
truncate -s "${mib}M" /tmp/source
exec {tick}<> <(:)

copy=(dd if=/dev/zero bs=256K "count=$((mib * 4))" status=none)
by_local() { "${copy[@]}" of=/srv/copy conv=fsync; }
by_stock() { "${copy[@]}" of=/mnt/nfs/copy conv=fsync; }
# The same client, with a guard on the server's disk.
by_guard() { by_stock; }
by_run() { unstall run -- "${copy[@]}" of=/mnt/nfs/copy conv=fsync; }
by_no_shim() { unstall run --no-shim -- "${copy[@]}" of=/mnt/nfs/copy conv=fsync; }
# A writer that is still at work by the time it is found. Its first 2 s count against its speed.
by_no_shim_late() {
    { "${copy[@]}" count=4 && sleep 2 && "${copy[@]}" "count=$((mib * 4 - 4))"; } |
        unstall run --no-shim -- dd of=/mnt/nfs/copy bs=256K conv=fsync status=none
}
by_library() { /build/examples/copy /tmp/source /mnt/nfs/copy 2>/dev/null; }

# measure WAY: a pause is a time in which the writer adds nothing, its closing fsync included.
measure() {
    local job now=${EPOCHREALTIME/./} peak=0 pause=0 dirtied=0 began moved
    began=$now moved=$now
    { "by_$1" && echo "${EPOCHREALTIME/./}" >/tmp/ended; } &
    job=$!
    while kill -0 "$job" 2>/dev/null; do
        read -rt 0.05 -u "$tick" || true
        [[ $(<"$account") =~ back:\ +([0-9]+).*able:\ +([0-9]+).*Dirtied:\ +([0-9]+) ]]
        now=${EPOCHREALTIME/./}
        peak=$((BASH_REMATCH[1] + BASH_REMATCH[2] > peak ? BASH_REMATCH[1] + BASH_REMATCH[2] : peak))
        pause=$((now - moved > pause ? now - moved : pause))
        ((BASH_REMATCH[3] == dirtied)) || moved=$now dirtied=${BASH_REMATCH[3]}
    done
    wait "$job"
    took=$(($(</tmp/ended) - began))
    awk -v way="$1" -v mib="$mib" -v took="$took" -v best="${best:-$took}" -v peak="$peak" \
        -v pause="$pause" 'BEGIN {
            printf "| %s | %.1f | %.0f%% |", way, mib * 1e6 / took, 100 * best / took
            if (way == "local") print " | |"
            else printf " %.1f | %.2f |\n", peak / 1024 / mib * best / 1e6, pause / 1e6
        }'
}

# Programs load slowly the first time.
unstall run -- "${copy[@]}" count=1 of=/mnt/nfs/warm
if [[ $* == *library* ]]; then /build/examples/copy /dev/null /tmp/warm 2>/dev/null; fi
printf '| Way | MiB/s | Of local | Backlog, s | Longest pause, s |\n|---|---:|---:|---:|---:|\n'
for way in local "$@"; do
    if [[ $way == guard ]]; then
        state=$(mktemp -d)
        unstall guard --only /srv --state-dir "$state" 2>"$state.log" &
        guard=$!
        eventually grep -qs ': guarding' "$state.log"
        sleep 1
    fi
    measure "$way"
    if [[ $way == guard ]]; then
        kill "$guard"
        wait "$guard"
    fi
    best=${best:-$took}
    rm -f /mnt/nfs/copy /srv/copy
    sync -f /srv
done
