#!/bin/bash
# A real etcd under 50 puts a second, beside `tar x` and the sync that follows it, on one modelled
# disk. Prints a Markdown table. Needs etcd-server and curl.
#   sudo lab disk cloud -- crates/lab/bench/guard/etcd.sh UNSTALL [MIB [ARM...]]
# An ARM is alone, stock, guard, or paced (guard, with tar under `unstall run`).
set -euo pipefail
export LC_ALL=C
readonly PUTS_PER_S=50

unstall=$(realpath "${1:?usage: lab disk cloud -- $0 UNSTALL [MIB [ARM...]]}") mib=${2:-400} arms=("${@:3}")
((${#arms[@]})) || arms=(alone stock guard paced)
# shellcheck source=crates/lab/bench/lab-disk.sh
. "$(dirname "$0")/../lab-disk.sh"
work=$(mktemp -dp /dev/shm)
# shellcheck source=crates/lab/bench/guard/lib.sh
. "$(dirname "$0")/lib.sh"
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT
cd "$work"

# Below the ephemeral ports, and used by no socket.
free_port() {
    local port=$(($1 + RANDOM % 1000))
    while grep -qs "$(printf ':%04X ' $port)" /proc/net/tcp{,6}; do ((port++)); done
    echo $port
}

start_etcd() {
    local peer
    url=http://127.0.0.1:$(free_port 23000) peer=http://127.0.0.1:$(free_port 25000)
    env -i "$(command -v etcd)" --data-dir "$LAB_DIR/etcd" --initial-cluster "default=$peer" \
        --listen-client-urls "$url" --advertise-client-urls "$url" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" &>etcd.log &
    for _ in {1..200}; do
        if grep -qs 'serving insecure client requests' etcd.log; then return; fi
        sleep 0.1
    done
    fail "etcd did not start: $(tail -3 etcd.log)"
}

# Lines of a bucket's upper bound in seconds, and the count up to it.
fsync_histogram() {
    curl -qfsS --noproxy '*' "$url/metrics" |
        sed -n 's/^etcd_disk_wal_fsync_duration_seconds_bucket{le="\(.*\)"}/\1/p'
}

# The bounds of the buckets that hold the p99 and the slowest.
fsync_columns() {
    paste before after | awk '
        function bound(share,  i) {
            for (i = 1; count[i] < share * count[NR]; i++);
            return i == NR ? "> " le[NR - 1] * 1000 : "≤ " le[i] * 1000
        }
        { le[NR] = $1; count[NR] = $4 - $2 }
        END { if (!count[NR]) exit 1; printf "%d | %s | %s", count[NR], bound(0.99), bound(1) }'
}

# The client waits for each answer, so a slow put also stands for those that fell due meanwhile.
put_columns() {
    awk -v rate=$PUTS_PER_S '{ for (t = $2; t > 0; t -= 1 / rate) print t * 1000 }' puts | sort -g |
        awk '{ ms[NR] = $1 } END { printf "%.0f | %.0f", ms[NR - int(NR / 100)], ms[NR] }'
}

# unpack TAR...
unpack() {
    mkdir "$LAB_DIR/tree"
    "$@" xf layer.tar -C "$LAB_DIR/tree"
    sync -f "$LAB_DIR"
}

clear_disk() {
    rm -rf "$LAB_DIR/tree"
    sync -f "$LAB_DIR"
}

# measure LABEL CMD...
measure() {
    local label=$1 client began ended fsyncs
    shift
    clear_disk
    fsync_histogram >before
    curl -qs --noproxy '*' --rate $PUTS_PER_S/s -w '%{stderr}%{http_code} %{time_total}\n' \
        -d "{\"key\":\"a2V5\",\"value\":\"$(head -c 1024 /dev/urandom | base64 -w0)\"}" \
        "$url/v3/kv/put?[1-1000000]" >/dev/null 2>puts &
    client=$! began=${EPOCHREALTIME/./}
    "$@"
    ended=${EPOCHREALTIME/./}
    # The put under way may be the slowest.
    sleep 0.3
    kill "$client"
    wait "$client" || true
    fsync_histogram >after
    fsyncs=$(fsync_columns) || fail "etcd counted no fsync"
    echo "| $label | $fsyncs | $(put_columns) | $(grep -vc '^200 ' puts) | $(((ended - began) / 1000)) |"
}

# guarded LABEL [WRAPPER...]
guarded() {
    clear_disk
    start_guard "$LAB_DIR"
    measure "$1" unpack "${@:2}" tar
    stop_guard
}

mkdir layer
head -c "${mib}M" /dev/urandom | split -a 4 -b 256K - layer/
tar cf layer.tar --remove-files layer
start_etcd

echo '| etcd beside | WAL fsyncs | p99 ms | Slowest ms | Put p99 ms | Slowest ms | Failed | Job ms |'
echo '|---|---:|---:|---:|---:|---:|---:|---:|'
for arm in "${arms[@]}"; do
    case $arm in
    alone) measure nothing sleep 3 ;;
    stock) measure 'tar, stock' unpack tar ;;
    guard) guarded 'tar, under guard' ;;
    paced) guarded 'tar, under guard and run' "$unstall" run -- ;;
    *) fail "no such arm: $arm" ;;
    esac
done
