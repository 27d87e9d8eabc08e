#!/bin/bash
# Whether explain counts NFSv3's calls and replies as tshark does, and how fast each reads a capture
# from the page cache. Fails if a count differs.
#   lab guest --kernel 6.12 --disk 1G@8M crates/lab/bench/capture/guest.sh | base64 -d | zstd -d >own.pcap
#   crates/lab/bench/capture.sh UNSTALL own.pcap...
set -euo pipefail
unstall=$(realpath "$1")
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
procedures='["NULL", "GETATTR", "SETATTR", "LOOKUP", "ACCESS", "READLINK", "READ", "WRITE", "CREATE",
    "MKDIR", "SYMLINK", "MKNOD", "REMOVE", "RMDIR", "RENAME", "LINK", "READDIR", "READDIRPLUS",
    "FSSTAT", "FSINFO", "PATHCONF", "COMMIT"]'
# A client's reserved port may be another protocol's, and reordered segments are skipped by default.
tshark=(tshark -n -d 'tcp.port==2049,rpc' -o tcp.no_subdissector_on_error:false)

# Each prints lines of a procedure's number, its calls and its replies.
our_counts() {
    "$unstall" explain --json "$1" | jq -r --argjson names "$procedures" '
        [.nfs_traffic[].procedures | to_entries[]] | group_by(.key)[] | .[0].key as $name
        | "\($names | index($name)) \(map(.value.calls) | add) \(map(.value.replies) | add)"' | sort -n
}

their_counts() {
    "${tshark[@]}" -r "$1" -Y nfs.procedure_v3 -T fields -e rpc.msgtyp -e rpc.xid -e nfs.procedure_v3 \
        2>/dev/null | awk '{
        messages = split($3, procedure, ",")
        split($1, kind, ",")
        split($2, xid, ",")
        for (i = 1; i <= messages; i++)
            if (!seen[kind[i], xid[i]]++) count[known[procedure[i]] = procedure[i], kind[i]]++
    } END { for (p in known) print p, count[p, 0] + 0, count[p, 1] + 0 }' | sort -n
}

# Prints the microseconds and the resident KiB of the best of three runs.
measure() {
    local began
    for _ in 1 2 3; do
        began=${EPOCHREALTIME/[.,]/}
        command time -f %M -o "$work/used" "$@" >/dev/null 2>&1
        echo "$((${EPOCHREALTIME/[.,]/} - began)) $(<"$work/used")"
    done | sort -n | sed -n 1p
}

printf '| Capture | Size | Calls | unstall | tshark | Ratio |\n|---|---:|---:|---:|---:|---:|\n'
for file; do
    our_counts "$file" >"$work/unstall"
    their_counts "$file" >"$work/tshark"
    diff -u "$work/tshark" "$work/unstall"
    calls=$(awk '{ calls += $2 } END { print calls }' "$work/unstall")
    ours=$(measure "$unstall" explain "$file")
    theirs=$(measure "${tshark[@]}" -r "$file" -qz rpc,srt,100003,3)
    echo "$(stat -Lc %s "$file") $calls $ours $theirs" | name=${file##*/} awk '{
        printf "| %s | %.0f MiB | %d | %.3f s, %.0f MiB | %.2f s, %.0f MiB | %.0fx |\n",
            ENVIRON["name"], $1 / 2^20, $2, $3 / 1e6, $4 / 1024, $5 / 1e6, $6 / 1024, $5 / $3
    }'
done
