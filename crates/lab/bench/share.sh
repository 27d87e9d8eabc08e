#!/bin/bash
# PostgreSQL under pgbench beside a copy to the same disk: alone, stock, paced, and with --share 50%.
#   sudo lab disk flat -- crates/lab/bench/share.sh UNSTALL [MIB]
set -euo pipefail
unstall=$(realpath "$1") mib=${2:-300}
PATH=$PATH:$(find /usr/lib/postgresql/*/bin -maxdepth 0 | sort -V | tail -1)
work=$(mktemp -dp /dev/shm)
data=${LAB_DIR:?run this under lab disk}/data
as_owner() { setpriv --reuid postgres --regid postgres --clear-groups "$@"; }
trap 'as_owner pg_ctl -sD "$data" -m immediate stop; rm -rf "$work"' EXIT

cd "$work"
install -do postgres "$data" "$work"
head -c "${mib}M" /dev/urandom >source
export PGHOST=$work PGUSER=postgres PGDATABASE=postgres
as_owner initdb -A trust -ND "$data" >/dev/null
as_owner pg_ctl -sD "$data" -l "$work/log" -o "-k $work -c listen_addresses=" start
pgbench -iqs 4 2>/dev/null
psql -qc checkpoint

commits() { psql -Atc 'select count(*) from pgbench_history'; }

# measure LABEL MIB CMD...
measure() {
    local label=$1 written=$2 load began before
    shift 2
    sync -f "$LAB_DIR"
    pgbench -nc 4 -T 600 >/dev/null 2>&1 &
    load=$!
    sleep 1
    began=$EPOCHREALTIME before=$(commits)
    "$@"
    awk -v label="$label" -v mib="$written" -v began="$began" -v ended="$EPOCHREALTIME" \
        -v count=$(($(commits) - before)) 'BEGIN {
            time = ended - began
            printf "| %s | %.0f | %s |\n", label, count / time, mib ? sprintf("%.1f", mib / time) : ""
        }'
    kill "$load"
    wait "$load" || true
    rm -f "$LAB_DIR/copy"
}

copy=(dd if=source "of=$LAB_DIR/copy" bs=64K conv=fsync status=none)
printf '| Beside | Transactions/s | Copy, MiB/s |\n|---|---:|---:|\n'
measure nothing 0 sleep 5
measure 'a stock copy' "$mib" "${copy[@]}"
measure 'unstall run' "$mib" "$unstall" run -- "${copy[@]}"
measure 'unstall run --share 50%' "$mib" "$unstall" run --share 50% -- "${copy[@]}"
