#!/bin/bash
# Each command on a job far above its usual size, under a cap on its memory. It fails if any command
# does. It changes no setting, and needs 5 GiB in $TMPDIR. WEEK is the `week` example of import.
#   sudo lab disk fast -- crates/lab/bench/scale.sh UNSTALL WEEK
set -euo pipefail
unstall=$(realpath "$1") week=$(realpath "$2") lab_dir=${LAB_DIR:?run this under lab disk}
work=$(mktemp -d) crowd=() faults=0
trap 'kill "${crowd[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"

# start MIB JOB ARGUMENT...: the cap is on heap, stacks and all other private memory.
start() {
    heading="| \`$3\` | $2 | $1 MiB"
    /usr/bin/time -qf %M -o used prlimit --data=$(($1 << 20)) "$unstall" "${@:3}" >/dev/null 2>said &
    timer=$!
}

finish() {
    wait "$timer" || { tail -n 3 said >&2 && faults=$((faults + 1)); }
    echo "$heading | $((($(<used) + 512) / 1024)) MiB |"
}

row() { start "$@" && finish; }

stop() {
    local child
    read -r child _ <<<"$(<"/proc/$timer/task/$timer/children")"
    kill -TERM "$child"
    finish
}

printf '| Command | Job | Cap | Peak resident |\n|---|---|---:|---:|\n'
row 64 'one file of 4 GiB' run -- dd if=/dev/zero of=large bs=1M count=4096
rm large
mkdir small
row 64 '100,000 files' run -- split -n 100000 -a 5 -d "$unstall" small/
row 64 '100,000 files, with --drop-cache' drain --drop-cache small
rm -r small
row 64 '2 GiB, twice' bench --size 2G --idle 200ms .

truncate -s 2G image
start 128 '2 GiB through 32 MiB of cache' serve image --socket socket
until [[ -S socket ]]; do kill -0 "$timer"; sleep 0.1; done
head -c 2G /dev/zero | nbdcopy --flush --sparse=0 - 'nbd+unix://?socket=socket'
stop
rm image

awk 'BEGIN {
    print " r  b   swpd   free   buff  cache   si   so    bi    bo   in   cs us sy id wa st"
    for (s = 0; s < 864000; s++) {
        busy = s % 3600 < 40
        printf " 1 %2d      0 800000  90000 700000    0    0     0 %5d  300  500  2  1 %2d %2d  0\n",
            busy * 6, busy ? 80000 : s % 90, 97 - busy * 80, busy * 80
    }
}' >vmstat
row 1024 '10 days of vmstat 1, to a page' explain vmstat --interval 1s --html page.html
"$week" week.rec >/dev/null
row 1024 'a week of samples, to a page' explain week.rec --html page.html
row 64 'the same week, replayed' watch --replay week.rec --plain

mkdir -p copy/proc/{self,sys/vm} copy/sys/block/sd{1..2000}/queue
echo 12582912000 >copy/proc/sys/vm/dirty_bytes
for disk in {1..2000}; do
    echo "8:$disk" >"copy/sys/block/sd$disk/dev"
    echo 1 >"copy/sys/block/sd$disk/queue/rotational"
    echo "$disk 0 8:$disk / /data/$disk rw - xfs /dev/sd$disk rw"
done >copy/proc/self/mountinfo
row 64 '2,000 disks' check --root copy

for _ in {1..3000}; do
    sleep 300 &
    crowd+=($!)
done
row 64 '3,000 processes, 10 ticks a second' watch --no-trace --json --interval 100ms --count 30
row 64 'the same' record --no-trace --interval 100ms --duration 3s -o crowd.rec
row 64 '3,000 processes' tune "$lab_dir" --speed 1G --state-dir state
start 64 '3,000 processes' guard --dry-run --only "$lab_dir" --state-dir state --config /dev/null
sleep 4
stop
((faults == 0))
