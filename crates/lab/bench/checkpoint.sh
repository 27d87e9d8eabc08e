#!/bin/bash
# A checkpoint spike under pgbench, and what unstall's own advice makes of it.
#   sudo lab disk flat --size 8G -- crates/lab/bench/checkpoint.sh UNSTALL >stock.txt
#   sudo lab disk flat --size 8G -- crates/lab/bench/checkpoint.sh UNSTALL stock.txt
# A run prints what `explain` says of it, and then its figures. Given an earlier run's output, it
# first follows the advice in there: each ALTER SYSTEM line, and `tune`, without --persist.
#
# Only time is compressed: checkpoint_timeout is 30 s. Each transaction updates eight random rows,
# so that the disk is the bottleneck and not the processor. SCALE, DURATION (in seconds) and SPEED
# (the disk's) can be set in the environment.
set -euo pipefail
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$(dirname "$0")/lab-disk.sh"
unstall=$(realpath "$1") advice=${2:+$(cat "$2")}
scale=${SCALE:-20} seconds=${DURATION:-72} speed=${SPEED:-40M}
PATH=$PATH:$(dirname "$unstall"):$(find /usr/lib/postgresql/*/bin -maxdepth 0 | sort -V | tail -1)
work=$(mktemp -dp /dev/shm) state=$(mktemp -d) data=$LAB_DIR/data
as_owner() { setpriv --reuid postgres --regid postgres --clear-groups "$@"; }
server() { as_owner pg_ctl -sD "$data" -l "$work/log" -o "-k $work -c listen_addresses=" "$@"; }
finish() {
    server -m immediate stop || true
    "$unstall" undo --yes --state-dir "$state" >/dev/null || true
    rm -rf "$work" "$state"
}
trap finish EXIT

cd "$work"
install -do postgres "$data" "$work"
export PGHOST=$work PGUSER=postgres PGDATABASE=postgres
lab ctl --speed 1G >/dev/null
as_owner initdb -A trust -ND "$data" >/dev/null
# A server that has run for a while reuses its WAL files. A new one would stall to create each.
server start -o '-c min_wal_size=1GB -c max_wal_size=4GB'
pgbench -iqs "$scale" 2>/dev/null
for _ in {1..42}; do echo 'SELECT txid_current(); SELECT pg_switch_wal();'; done | psql -q >/dev/null
psql -qc "ALTER SYSTEM SET checkpoint_timeout = '30s'"
sed -n 's/^[A-Za-z ]*\(ALTER SYSTEM SET .*;\)$/\1/p' <<<"$advice" | psql -qv ON_ERROR_STOP=1
server stop
sync -f "$LAB_DIR"
lab ctl --speed "$speed" >/dev/null
if grep -q 'unstall tune .*--apply' <<<"$advice"; then
    "$unstall" tune "$LAB_DIR" --apply --yes --speed "$speed" --state-dir "$state" >/dev/null
fi
: >log
server start
psql -qc "SELECT pg_stat_reset_shared('bgwriter'), pg_stat_reset_shared('wal')" >/dev/null

{
    for row in {1..8}; do printf '\\set a%s random(1, %s)\n' "$row" $((scale * 100000)); done
    echo 'UPDATE pgbench_accounts SET abalance = abalance + 1'
    echo 'WHERE aid IN (:a1, :a2, :a3, :a4, :a5, :a6, :a7, :a8);'
} >update.sql
"$unstall" record -o run.unstall --no-trace --postgres "host=$work" --duration "${seconds}s" >&2 &
recorder=$!
pgbench -nf update.sql -M prepared -c 4 -T "$seconds" -l --aggregate-interval 1 >report
cp log load.log
began=$EPOCHREALTIME
psql -qc 'VACUUM pgbench_accounts'
ended=$EPOCHREALTIME
wait "$recorder"

"$unstall" explain --all run.unstall load.log
printf '\n| Longest sync, s | Worst transaction, ms | Transactions/s | VACUUM, s |\n'
printf '|---:|---:|---:|---:|\n'
sync=$(sed -n 's/.* sync=\([0-9.]*\) s.*/\1/p' load.log | sort -n | tail -1)
[[ $sync ]] || { echo 'no checkpoint ended in time: raise DURATION' >&2 && exit 1; }
awk -v sync="$sync" -v rate="$(awk '/^tps/ { print $3 }' report)" -v began="$began" -v ended="$ended" '
    $6 > worst { worst = $6 }
    END { printf "| %.2f | %.0f | %.0f | %.1f |\n", sync, worst / 1000, rate, ended - began }
' pgbench_log.*
