#!/bin/bash
# unstall serve beside nbdkit and qemu-nbd, each exporting an image on the flat disk. nbdcopy fills
# the image beside a neighbour who appends 4 KiB and calls fdatasync 20 times a second; waits are
# timed from when each commit was due. Then fio reads and writes 4 KiB blocks of a cached 16 MiB.
# Last, on a new server, it writes 128 MiB twice in random order, and the flush after that is timed.
#   sudo lab disk flat -- crates/lab/bench/serve.sh UNSTALL [ARM...]
# Arms: unstall, nbdkit, nbdkit-none, qemu-nbd; all by default, which takes two minutes a run.
# Variables: RUNS to take the median of (1), MIB to copy (400), CACHE of unstall (64M), and
# FIO_SECONDS for each figure of reads or writes a second (1).
# Needs nbdkit, libnbd-bin, qemu-utils, fio, python3 and util-linux-extra.
set -euo pipefail
export LC_ALL=C
unstall=$(realpath "${1:?name the unstall binary}")
shift
(($#)) || set -- unstall nbdkit nbdkit-none qemu-nbd
mib=${MIB:-400} cache=${CACHE:-64M} fio_seconds=${FIO_SECONDS:-1} runs=${RUNS:-1}
readonly DISK_MIB_PER_S=40 HOT_MIB=16 REWRITTEN_MIB=128
# Large enough for all the rewrites, so that only --backlog limits what waits.
readonly REWRITE_CACHE=256M
image=${LAB_DIR:?run this under lab disk}/image
work=$(mktemp -dp /dev/shm)
socket=$work/socket
uri="nbd+unix:///?socket=$socket"
trap 'jobs -pr | xargs -r kill; wait; rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "serve.sh: $*" >&2
    exit 1
}

# choose ARM CACHE: puts the server's command in $command, and its name in $label.
choose() {
    case $1 in
    unstall)
        label='**unstall serve**'
        command=("$unstall" serve "$image" --socket "$socket" --cache "$2")
        ;;
    nbdkit) label=nbdkit command=(nbdkit -fU "$socket" file "$image") ;;
    nbdkit-none)
        label='nbdkit, told not to cache'
        command=(nbdkit -fU "$socket" file "$image" cache=none)
        ;;
    qemu-nbd)
        label=qemu-nbd
        command=(qemu-nbd -tk "$socket" -e 8 -f raw --cache=writeback "$image")
        ;;
    *) fail "$1 is not one of unstall, nbdkit, nbdkit-none and qemu-nbd" ;;
    esac
}

# Makes the commits that fall due until the file `stop` is made, and prints their p99 in ms.
neighbour() {
    exec python3 - "$LAB_DIR/commits" <<'END'
import math, os, sys, time
log = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
open("ready", "w").close()
due, waits = time.time(), []
while not waits or not os.path.exists("stop") or due < os.path.getmtime("stop"):
    time.sleep(max(0, due - time.time()))
    os.write(log, os.urandom(4096))
    os.fdatasync(log)
    waits.append(time.time() - due)
    due += 0.05
print(round(1000 * sorted(waits)[math.ceil(0.99 * len(waits)) - 1]))
END
}

# await FILE PID: waits until the process has made the file.
await() {
    until [[ -e $1 ]]; do
        [[ -d /proc/$2 ]] || fail "$1 never appeared: $(cat said)"
        sleep 0.02
    done
}

hot_fio() {
    fio --name=hot --ioengine=nbd --uri="$uri" --bs=4k --size=${HOT_MIB}M --output-format=terse \
        --output=fio "$@" >/dev/null
}

flush() { nbdcopy --flush --connections=1 empty "$uri"; }

# start ARM CACHE: serves a new image, and puts the server's process in $server.
start() {
    choose "$@"
    rm -f "$image" "$socket"
    fallocate -l $((mib > REWRITTEN_MIB ? mib : REWRITTEN_MIB))M "$image"
    sync -f "$LAB_DIR"
    "${command[@]}" >said 2>&1 &
    server=$!
    await "$socket" $server
}

stop() {
    kill "$server"
    wait "$server" || fail "$label ended with $?: $(cat said)"
}

# Prints one run's figures on one line, in the order of the columns.
measure() {
    local server commits began copied flushed paged resident rewritten settled job cached=()
    start "$1" "$cache"
    rm -f ready stop
    neighbour >p99 &
    commits=$!
    await ready $commits

    began=$EPOCHREALTIME
    nbdcopy source "$uri"
    copied=$EPOCHREALTIME
    flush
    flushed=$EPOCHREALTIME
    touch stop
    wait $commits
    paged=$(fincore -nbo RES "$image")

    hot_fio --rw=randread --iodepth=16 --loops=2
    for job in read:1 read:16 write:1 write:16; do
        hot_fio --rw="rand${job%:*}" --iodepth="${job#*:}" --time_based --runtime="$fio_seconds"
        # Read plus write IOPS, of which one is zero.
        cached+=("$(awk -F ';' 'NF > 49 { print $8 + $49 }' fio)")
    done
    flush
    resident=$(awk '/^VmHWM/ { print $2 }' "/proc/$server/status")
    stop

    start "$1" $REWRITE_CACHE
    hot_fio --rw=randwrite --bs=256k --size=${REWRITTEN_MIB}M --iodepth=4 --loops=2
    rewritten=$EPOCHREALTIME
    flush
    settled=$EPOCHREALTIME
    stop

    awk "BEGIN {
        printf \"%s %f %f %f \", $(<p99), 100 * $mib / $DISK_MIB_PER_S / ($flushed - $began),
            $flushed - $copied, $settled - $rewritten
    }"
    echo "${cached[@]}" $((resident >> 10)) $((paged >> 20))
}

row() {
    local run column medians=()
    for ((run = 0; run < runs; run++)); do measure "$1"; done >figures
    for column in {1..10}; do
        medians+=("$(cut -d ' ' -f "$column" figures | sort -g | sed -n "$((runs / 2 + 1))p")")
    done
    printf '| %s | %d ms | %.1f%% | %.2f s | %.2f s | %d / %d | %d / %d | %d MiB | %d MiB |\n' \
        "$label" "${medians[@]}"
}

[[ $runs =~ ^[1-9][0-9]*$ ]] || fail "RUNS must be a number from 1 up, not $runs"
for arm; do choose "$arm" "$cache"; done
head -c "${mib}M" /dev/urandom >source
touch empty
echo "| Server | Neighbour's p99 | Share of the disk's speed | Flush after the copy" \
    '| Flush after rewrites | Cached reads a second, 1 / 16 at a time' \
    "| Cached writes a second, 1 / 16 at a time | Server's peak memory | Left in the kernel's cache |"
echo '|---|---:|---:|---:|---:|---:|---:|---:|---:|'
for arm; do row "$arm"; done
