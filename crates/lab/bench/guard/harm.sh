#!/bin/bash
# A job that has the disk to itself, and so nothing to gain. Prints its speed in a row for each ARM,
# which is stock or guard. JOB is postgres, build, reads or copy.
#   sudo lab disk flat -- crates/lab/bench/guard/harm.sh UNSTALL JOB ARM...
#   sudo lab disk fast --size 6400M --preallocate -- crates/lab/bench/guard/harm.sh UNSTALL copy ARM...
set -euo pipefail
bench=$(dirname "$(realpath "$0")")/..
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$bench/lab-disk.sh"
readonly LENGTH_S=4 COPY_MIB=2048
unstall=$(realpath "$1") job=$2 arms=("${@:3}")
work=$(mktemp -dp /dev/shm) out=$LAB_DIR/out
# shellcheck source=crates/lab/bench/postgres.sh
. "$bench/postgres.sh"
# shellcheck source=crates/lab/bench/guard/lib.sh
. "$bench/guard/lib.sh"
trap 'kill_server; stop_guard || true; rm -rf "$work"' EXIT

# timed AMOUNT CMD...: runs CMD, and sets $rate to AMOUNT over its seconds.
timed() {
    local began=${EPOCHREALTIME/./}
    "${@:2}"
    rate=$(awk -v amount="$1" -v us=$((${EPOCHREALTIME/./} - began)) \
        'BEGIN { printf "%.2f", amount * 1e6 / us }')
}

# Each job has a `prepare`, and a `measure` that sets $rate.
prepare_postgres() {
    title='PostgreSQL, transactions/s'
    create_database 4 24
    server start
}

measure_postgres() {
    start_load -b tpcb-like
    transaction_rate sleep $LENGTH_S
    stop_load
}

prepare_build() { title='a Go build, builds a minute'; }

# With an empty cache, this compiles the runtime and a part of the standard library.
measure_build() {
    timed 60 env CGO_ENABLED=0 GOCACHE="$out/cache" GOTMPDIR="$out" \
        go build -o "$out/files" "$bench/../src/peers/files.go"
}

prepare_reads() {
    title="fio's random reads, IOPS"
    head -c 64M /dev/urandom >"$LAB_DIR/random"
}

measure_reads() {
    rate=$(fio --name=reads --filename="$LAB_DIR/random" --rw=randread --bs=4k --direct=1 \
        --time_based --runtime=$LENGTH_S --output-format=json | jq -e '.jobs[0].read.iops | round')
}

prepare_copy() {
    title='a copy to the fast disk, MiB/s'
    head -c ${COPY_MIB}M /dev/zero >source
}

copy() {
    cp --sparse=never source "$out"
    sync -f "$out"
}

measure_copy() { timed $COPY_MIB copy; }

# run_once ARM
run_once() {
    rm -rf "$out"
    mkdir "$out"
    sync -f "$LAB_DIR"
    # Both arms begin after a second's rest.
    case $1 in
    stock) sleep 1 ;;
    guard) start_guard "$LAB_DIR" ;;
    *) fail "no such arm: $1" ;;
    esac
    "measure_$job"
    stop_guard
}

[[ $(type -t "measure_$job") == function ]] || fail "no such job: $job"
cd "$work"
"prepare_$job"
# A first run finds cold caches, and would count against whichever arm came first.
run_once stock
printf '| Job | Arm | Speed |\n|---|---|---:|\n'
for arm in "${arms[@]}"; do
    run_once "$arm"
    echo "| $title | $arm | $rate |"
done
