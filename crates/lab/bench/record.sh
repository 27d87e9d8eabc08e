#!/bin/bash
# What recording at 1 s costs beside atop and sar, all three at once, with 500 idle processes; or how
# late their samples come while the disk under their output is stalled.
#   cargo build --release -p unstall -p unstall-lab -p unstall-recording --bins --example measure
#   sudo crates/lab/bench/record.sh cost target/release [OPTION...]
#   sudo lab disk flat --speed 5M --cap 32M -- crates/lab/bench/record.sh stall target/release [OPTION...]
# Options go to `unstall record`.
set -euo pipefail
export LC_ALL=C
mode=$1 build=$(realpath "$2")
shift 2
options=("$@") others=()
declare -A pid
work=$(mktemp -dp "${LAB_DIR:-/var/tmp}")
trap 'kill "${others[@]}" "${pid[@]}" 2>/dev/null || true; wait; rm -rf "$work"' EXIT
cd "$work"

start() {
    "$build/unstall" record -o unstall "${options[@]}" 2>/dev/null &
    pid[unstall]=$!
    # An empty ATOPACCT keeps atop from switching on the host's process accounting.
    ATOPACCT='' atop -w atop 1 &
    pid[atop]=$!
    sar -A -o sar 1 >/dev/null &
    pid[sar]=$!
}

# A tool's process and its children: sar leaves the sampling to sadc.
family() { echo "${pid[$1]}" && { pgrep -P "${pid[$1]}" || true; }; }
cpu_ns() { for p in $(family "$1"); do cat /proc/"$p"/task/*/schedstat; done | awk '{ n += $1 } END { printf "%.0f", n }'; }
peak_kib() { for p in $(family "$1"); do grep VmHWM /proc/"$p"/status; done | awk '{ n += $2 } END { print n }'; }
stop_unstall() { kill "${pid[unstall]}" && wait "${pid[unstall]}"; }
widest_gap() { awk 'NR > 1 && $1 - last > gap { gap = $1 - last } { last = $1 } END { print gap " s" }'; }

cost() {
    local seconds=40 tool
    local -A cpu size
    for _ in {1..500}; do
        sleep 600 &
        others+=($!)
    done
    start
    # Starting up and describing the machine are not paid for again each day.
    sleep 11
    for tool in unstall atop sar; do cpu[$tool]=$(cpu_ns $tool) size[$tool]=$(stat -c %s $tool); done
    sleep $seconds
    printf '| Recorder | CPU, %% of a core | Peak resident, MiB | MiB a day |\n|---|---:|---:|---:|\n'
    for tool in unstall atop sar; do
        awk -v tool=$tool -v seconds=$seconds -v ns=$(($(cpu_ns $tool) - ${cpu[$tool]})) \
            -v kib="$(peak_kib $tool)" -v bytes=$(($(stat -c %s $tool) - ${size[$tool]})) 'BEGIN {
                printf "| %s | %.2f | %.1f | %.1f |\n", tool, ns / seconds / 1e7, kib / 1024, bytes / seconds * 86400 / 2^20
            }'
    done
    stop_unstall
    "$build/examples/measure" unstall
}

stall() {
    : "${LAB_DIR:?run this under lab disk}"
    start
    sleep 2
    dd if=/dev/zero of=load bs=1M count=100 conv=fsync status=none
    sleep 2
    stop_unstall
    local gaps=()
    gaps[0]=$("$build/examples/measure" unstall | sed -n 's/.*at most \(.*\)s apart/\1 s/p')
    gaps[1]=$(atop -r atop -P CPL | awk '$1 == "CPL" { print $3 }' | widest_gap)
    gaps[2]=$(sadf -U sar -- -w | awk '$5 == "proc/s" { print $3 }' | widest_gap)
    printf '| Recorder | Widest gap between samples |\n|---|---:|\n'
    printf '| %s | %s |\n' unstall "${gaps[0]}" atop "${gaps[1]}" sar "${gaps[2]}"
}

case $mode in
cost) cost ;;
stall) stall ;;
*) echo "the mode is cost or stall" >&2 && exit 2 ;;
esac
