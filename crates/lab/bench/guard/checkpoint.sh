#!/bin/bash
# A checkpoint of a PostgreSQL with default settings, and a VACUUM. Prints a row for each ARM,
# which is stock or guard.
#   sudo lab disk flat -- crates/lab/bench/guard/checkpoint.sh UNSTALL ARM...
# Each arm starts from a new database, which is larger than the buffers, in the middle of a cycle
# and with no backlog. After DURATION seconds of load comes a CHECKPOINT. The load goes on until that
# ends, and the rate covers all of it, so that putting writes off gains an arm nothing.
# The load runs flat out, or at RATE transactions a second. SCALE and SPEED (the disk's) can be set too.
set -euo pipefail
bench=$(dirname "$(realpath "$0")")/..
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$bench/lab-disk.sh"
unstall=$(realpath "$1") arms=("${@:2}")
scale=${SCALE:-16} seconds=${DURATION:-7} speed=${SPEED:-40M}
PATH=$PATH:$(dirname "$unstall")
work=$(mktemp -dp /dev/shm)
# shellcheck source=crates/lab/bench/postgres.sh
. "$bench/postgres.sh"
# shellcheck source=crates/lab/bench/guard/lib.sh
. "$bench/guard/lib.sh"
trap 'kill_server; stop_guard || true; rm -rf "$work"' EXIT

cycle() {
    sleep "$seconds"
    psql -qc CHECKPOINT
}

cd "$work"
update_script "$scale" >update.sql
lab ctl --speed 1G >/dev/null

printf '| Arm | Longest sync, s | Transactions/s | VACUUM, s |\n|---|---:|---:|---:|\n'
for arm in "${arms[@]}"; do
    # Not a copy: that would be cached in large folios, which the checkpoint's own write-back of
    # single pages flushes whole, leaving nothing for the sync.
    rm -rf "$data"
    create_database "$scale" 20
    server start
    # A page's first change after a checkpoint goes to the WAL whole. That fills the start of a
    # cycle, and would fill all of so short a run. A page has 61 rows.
    psql -qc 'UPDATE pgbench_accounts SET abalance = 1 WHERE aid % 61 = 0'
    sync -f "$LAB_DIR"
    : >"$log"
    lab ctl --speed "$speed" >/dev/null
    case $arm in
    stock) ;;
    guard) start_guard "$LAB_DIR" ;;
    *) fail "no such arm: $arm" ;;
    esac

    start_load -f update.sql -M prepared ${RATE:+-R "$RATE"}
    transaction_rate cycle
    stop_load
    grep 'checkpoint complete' "$log" >&2 || fail "the server logged no checkpoint"
    sync=$(longest_sync "$log")
    began=${EPOCHREALTIME/./}
    psql -qc 'VACUUM pgbench_accounts'
    printf '| %s | %.2f | %d | %.2f |\n' "$arm" "$sync" "$rate" "$((${EPOCHREALTIME/./} - began))e-6"

    stop_guard
    lab ctl --speed 1G >/dev/null
    kill_server
done
