#!/bin/bash
# Compares `unstall tune` and `unstall guard` with the kernel's own remedies, in a guest on each of
# $KERNELS at once, and prints a Markdown table. Plans and logs go to standard error. A row takes
# 12 to 17 s.
#   cargo build --release -p unstall -p unstall-lab
#   crates/lab/bench/tune/run.sh target/release CASE [ARM...]
# CASE is one of:
#   freeze    one large copy to md RAID 1, under limits that are too high
#   blocked   eight writers whose bursts the disk could absorb, under limits that are too low
#   profiles  one large copy to a plain disk, under published limits
#   mirror    one `dd` to md RAID 1
#   pool      eight `dd` at once to XFS
#   kernel    one `dd` to a plain disk, with it and the neighbour in sibling cgroups
# An ARM is the dirty limit and the background limit, in percent (40/10) or in MiB (256M/64M).
# With +tune or +host after it, `unstall tune` or `unstall tune --host` then has its way.
# These leave the limits as they are: stock, guard and, in the case `kernel`, bfq, kyber, io.max@P
# and iocost@P, where P is a percentage of the disk's true speed.
set -euo pipefail

usage() {
    echo "usage: $0 BUILD freeze|blocked|profiles|mirror|pool|kernel [ARM...]" >&2
    exit 2
}

(($# >= 2)) || usage
build=$1 case=$2
shift 2
read -ra kernels <<<"${KERNELS:-6.1 6.12}"
columns=('Total s' 'MiB/s' 'Tail s' 'Commit p99 ms' 'Peak backlog MiB')
case $case in
freeze)
    machine=(--memory 320M --disk 2G@12M --disk 2G@12M) arms=(40/10 10/5 40/10+tune)
    columns+=('Longest write ms')
    ;;
blocked)
    machine=(--memory 320M --disk 2G@12M) arms=(10/5 40/3 10/5+host 4M/1M 4M/1M+host)
    columns+=('Mean burst ms' 'Writers blocked, mean')
    ;;
profiles)
    machine=(--memory 1G --disk 2G@12M) arms=(40/10 10/3 256M/64M 20/10+tune)
    columns+=('Longest write ms')
    ;;
mirror) machine=(--memory 512M --disk 2G@12M --disk 2G@12M) arms=(stock guard) ;;
pool) machine=(--memory 512M --disk 2G@12M) arms=(stock guard) ;;
kernel) machine=(--memory 1G --disk 2G@12M) arms=(stock guard io.max@100 iocost@100 iocost@92 bfq kyber) ;;
*) usage ;;
esac
if (($#)); then arms=("$@"); fi

results=$(mktemp -d)
trap 'rm -r "$results"' EXIT
guests=() status=0
for kernel in "${kernels[@]}"; do
    "$build/lab" guest --kernel "$kernel" --timeout $((${#arms[@]} + 2))m "${machine[@]}" \
        "$(dirname "$0")/guest.sh" "$case" "${arms[@]}" >"$results/$kernel" &
    guests+=($!)
done
for guest in "${guests[@]}"; do wait "$guest" || status=$?; done

grep -hv '^row ' "$results"/* >&2 || true
printf '| %s ' Linux Limits "${columns[@]}"
printf '|\n|---|---|'
printf -- '---:|%.0s' "${columns[@]}"
echo
for kernel in "${kernels[@]}"; do sed -n "s/^row /| $kernel /p" "$results/$kernel"; done
exit "$status"
