#!/bin/bash
# PostgreSQL under pgbench beside a copy to the same disk. Prints a row for each ARM.
#   sudo lab disk flat -- crates/lab/bench/share.sh UNSTALL [MIB [ARM...]]
# An ARM is nothing (no copy), apart (each by itself), stock, run, half (`run --share 50%`) or guard.
set -euo pipefail
bench=$(dirname "$(realpath "$0")")
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$bench/lab-disk.sh"
unstall=$(realpath "$1") mib=${2:-300} arms=("${@:3}")
((${#arms[@]})) || arms=(nothing stock run half)
work=$(mktemp -dp /dev/shm)
# shellcheck source=crates/lab/bench/postgres.sh
. "$bench/postgres.sh"
# shellcheck source=crates/lab/bench/guard/lib.sh
. "$bench/guard/lib.sh"
trap 'kill_server; stop_guard || true; rm -rf "$work"' EXIT

cd "$work"
head -c "${mib}M" /dev/urandom >source
create_database 4
server start

# copy [WRAPPER...]: sets $speed.
# shellcheck disable=SC2120 # The arguments come through under_load.
copy() {
    local began=${EPOCHREALTIME/./}
    "$@" dd if=source "of=$LAB_DIR/copy" bs=64K conv=fsync status=none
    speed=$(awk -v mib="$mib" -v us=$((${EPOCHREALTIME/./} - began)) \
        'BEGIN { printf "%.1f", mib * 1e6 / us }')
}

# under_load CMD...: sets $rate.
under_load() {
    start_load -b tpcb-like
    sleep 1
    transaction_rate "$@"
    stop_load
}

printf '| Beside | Transactions/s | Copy, MiB/s |\n|---|---:|---:|\n'
for arm in "${arms[@]}"; do
    rm -f "$LAB_DIR/copy"
    sync -f "$LAB_DIR"
    speed=
    case $arm in
    nothing) label=nothing; under_load sleep 5 ;;
    apart) label='each by itself'; copy; under_load sleep 4 ;;
    stock) label='a stock copy'; under_load copy ;;
    run) label='unstall run'; under_load copy "$unstall" run -- ;;
    half) label='unstall run --share 50%'; under_load copy "$unstall" run --share 50% -- ;;
    guard) label='a copy under guard'; start_guard "$LAB_DIR"; under_load copy; stop_guard ;;
    *) fail "no such arm: $arm" ;;
    esac
    echo "| $label | $rate | $speed |"
done
