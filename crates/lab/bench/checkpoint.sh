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
PATH=$PATH:$(dirname "$unstall")
work=$(mktemp -dp /dev/shm) state=$(mktemp -d)
# shellcheck source=crates/lab/bench/postgres.sh
. "$(dirname "$0")/postgres.sh"
finish() {
    kill_server
    "$unstall" undo --yes --state-dir "$state" >/dev/null || true
    rm -rf "$work" "$state"
}
trap finish EXIT

cd "$work"
lab ctl --speed 1G >/dev/null
create_database "$scale" 42
server start -o '-c min_wal_size=1GB -c max_wal_size=4GB'
psql -qc "ALTER SYSTEM SET checkpoint_timeout = '30s'"
sed -n 's/^[A-Za-z ]*\(ALTER SYSTEM SET .*;\)$/\1/p' <<<"$advice" | psql -qv ON_ERROR_STOP=1
server stop
sync -f "$LAB_DIR"
lab ctl --speed "$speed" >/dev/null
if grep -q 'unstall tune .*--apply' <<<"$advice"; then
    "$unstall" tune "$LAB_DIR" --apply --yes --speed "$speed" --state-dir "$state" >/dev/null
fi
: >"$log"
server start
psql -qc "SELECT pg_stat_reset_shared('bgwriter'), pg_stat_reset_shared('wal')" >/dev/null

update_script "$scale" >update.sql
"$unstall" record -o run.unstall --no-trace --postgres "host=$PGHOST" --duration "${seconds}s" >&2 &
recorder=$!
pgbench -nf update.sql -M prepared -c 4 -T "$seconds" -l --aggregate-interval 1 >report
cp "$log" load.log
began=$EPOCHREALTIME
psql -qc 'VACUUM pgbench_accounts'
ended=$EPOCHREALTIME
wait "$recorder"

"$unstall" explain --all run.unstall load.log
printf '\n| Longest sync, s | Worst transaction, ms | Transactions/s | VACUUM, s |\n'
printf '|---:|---:|---:|---:|\n'
sync=$(longest_sync load.log)
[[ $sync ]] || { echo 'no checkpoint ended in time: raise DURATION' >&2 && exit 1; }
awk -v sync="$sync" -v rate="$(awk '/^tps/ { print $3 }' report)" -v began="$began" -v ended="$ended" '
    $6 > worst { worst = $6 }
    END { printf "| %.2f | %.0f | %.0f | %.1f |\n", sync, worst / 1000, rate, ended - began }
' pgbench_log.*
