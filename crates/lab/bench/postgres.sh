# shellcheck shell=bash
# A PostgreSQL on the modelled disk. It listens only on a socket under $work, which a script sets first.
PATH=$PATH:$(find /usr/lib/postgresql/*/bin -maxdepth 0 | sort -V | tail -1)
data=${LAB_DIR:?run this under lab disk}/data
export PGHOST=${work:?}/postgres PGUSER=postgres PGDATABASE=postgres
log=$PGHOST/log

as_owner() { setpriv --reuid postgres --regid postgres --clear-groups "$@"; }

# server ACTION...: as pg_ctl.
server() { as_owner pg_ctl -sD "$data" -l "$log" -o "-k $PGHOST -c listen_addresses=" "$@"; }

# Ends the server at once, if it runs.
kill_server() {
    if [[ -e $data/postmaster.pid ]]; then server -m immediate stop || true; fi
}

# create_database SCALE [WAL_FILES]: leaves a stopped server with pgbench's tables.
# A server that has run for a while reuses its WAL files. A new one would stall to create each.
create_database() {
    local count
    chmod 755 "$work"
    install -do postgres "$data" "$PGHOST"
    as_owner initdb -A trust -ND "$data" >/dev/null
    server start -o "-c min_wal_size=$((${2:-0} ? 1024 : 80))MB -c max_wal_size=4GB"
    pgbench -iqs "$1" 2>/dev/null
    for ((count = ${2:-0}; count > 0; count--)); do
        echo 'SELECT txid_current(); SELECT pg_switch_wal();'
    done | psql -q >/dev/null
    server stop
    sync -f "$LAB_DIR"
}

# update_script SCALE: prints a transaction for pgbench that updates eight random rows, so that the
# disk is the bottleneck and not the processor.
update_script() {
    local row
    for row in {1..8}; do printf '\\set a%s random(1, %s)\n' "$row" $(($1 * 100000)); done
    echo 'UPDATE pgbench_accounts SET abalance = abalance + 1'
    echo 'WHERE aid IN (:a1, :a2, :a3, :a4, :a5, :a6, :a7, :a8);'
}

# start_load OPTION...: runs pgbench flat out with four clients, until stop_load.
start_load() {
    pgbench -nc 4 -T 600 "$@" &>"$work/load" &
    load=$!
}

stop_load() {
    kill "$load" || { echo "$0: pgbench ended early: $(<"$work/load")" >&2 && exit 1; }
    wait "$load" || true
}

# Counts the transactions that have written. It commits nothing, so it does not wait for the disk.
transactions() { psql -Atc 'SELECT txid_snapshot_xmax(txid_current_snapshot())'; }

# transaction_rate CMD...: runs CMD, and sets $rate to the transactions a second meanwhile.
# shellcheck disable=SC2034 # The caller reads it.
transaction_rate() {
    local before after began
    before=$(transactions) began=${EPOCHREALTIME/./}
    "$@"
    after=$(transactions)
    rate=$(((after - before) * 1000000 / (${EPOCHREALTIME/./} - began)))
}

# longest_sync LOG: prints the longest sync phase of any checkpoint, in seconds.
longest_sync() { sed -n 's/.* sync=\([0-9.]*\) s.*/\1/p' "$1" | sort -n | tail -1; }
