#!/bin/bash
# How fast explain reads a generated PostgreSQL log, from the page cache, and in how much memory.
# pgBadger is too slow for all of it, so it is timed on the first 20 MiB and rates are compared.
#   crates/lab/bench/explain.sh UNSTALL [MIB]
set -euo pipefail
unstall=$(realpath "$1") mib=${2:-1024}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Fifty statements a second, some of several lines and a few slow, and a checkpoint every 5 minutes.
awk -v size=$((mib << 20)) '
function emit(pid, text) {
    text = at " [" pid "] " text
    print text
    bytes += length(text) + 1
}
BEGIN {
    srand(1)
    for (s = 0; bytes < size; s++) {
        at = sprintf("2024-03-%02d %02d:%02d:%02d.000 UTC", 1 + s / 86400, s / 3600 % 24, s / 60 % 60, s % 60)
        if (s % 300 == 0) emit(45, "LOG:  checkpoint starting: time")
        if (s % 300 == 283) emit(45, "LOG:  checkpoint complete: wrote 2143 buffers (1.6%); 0 WAL file(s) added, 0 removed, 3 recycled; write=269.213 s, sync=13.589 s, total=282.900 s; sync files=8, longest=10.422 s, average=1.698 s; distance=4096 kB, estimate=5000 kB")
        for (i = 0; i < 50; i++) {
            sql = "SELECT balance, owner FROM accounts WHERE id = " int(rand() * 1e6)
            if (i % 10 == 0) sql = sql "\n\t  AND branch IN (SELECT id FROM branches WHERE open)\n\tORDER BY owner"
            emit(1000 + i, "app@shop LOG:  duration: " int(rand() < 0.001 ? 2500 : rand() * 40) ".125 ms  statement: " sql)
        }
    }
}' >whole.log
head -c 20M whole.log | sed '$d' >slice.log
sync whole.log

# measure LABEL FILE CMD...
measure() {
    local label=$1 file=$2
    shift 2
    command time -f '%e %M' -o used "$@" "$file" >output
    awk -v label="$label" -v bytes="$(stat -c %s "$file")" '{
        printf "| %s | %d MiB | %.2f s | %.1f MB/s | %d MiB |\n", label, bytes / 2^20 + 0.5, $1, bytes / 1e6 / $1, $2 / 1024
    }' used
}

printf '| Reader | Log | Time | Rate | Peak resident |\n|---|---:|---:|---:|---:|\n'
measure unstall whole.log "$unstall" explain
grep -q 'stalled in fsync' output
measure pgBadger slice.log pgbadger --quiet --format stderr --prefix '%m [%p] %q%u@%d ' -o report.txt
