#!/bin/bash
# Times buffered writes to vdb while vda, which is slow, is flooded: stock, then under guard.
#   target/release/lab guest --kernel 6.12 --memory 512M --disk 1G@4M --disk 256M@100M \
#       crates/lab/bench/guard/other-disk.sh [SECONDS [ARM...]]
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
seconds=${1:-30} arms=("${@:2}")
((${#arms[@]})) || arms=(guard stock)

# Prints the microseconds that each write of 256 KiB takes, with 50 ms between them.
neighbour() {
    local end=$((SECONDS + seconds)) block began tick
    printf -v block '%262144s' ''
    exec {tick}<> <(:)
    while ((SECONDS < end)); do
        began=${EPOCHREALTIME/./}
        echo -n "$block" >&3
        echo $((${EPOCHREALTIME/./} - began))
        read -rt 0.05 -u "$tick" || true
    done 3>/mnt/other/log
}

fresh_fs ext4 /dev/vda /mnt/slow
fresh_fs ext4 /dev/vdb /mnt/other
for arm in "${arms[@]}"; do
    rm -f /mnt/slow/flood /mnt/other/log
    sync
    if [[ $arm == guard ]]; then
        unstall guard &
        guard=$!
        sleep 2
    fi
    dd if=/dev/zero of=/mnt/slow/flood bs=1M count=900 status=none &
    flood=$!
    sleep 2
    neighbour >/tmp/times
    kill "$flood"
    wait "$flood" || true
    if [[ $arm == guard ]]; then
        kill "$guard"
        wait "$guard"
    fi
    mapfile -t times < <(sort -n /tmp/times)
    figure "${arm}_writes" ${#times[@]}
    figure "${arm}_p50_ms" $((times[${#times[@]} / 2] / 1000))
    figure "${arm}_p99_ms" $((times[${#times[@]} * 99 / 100] / 1000))
done
