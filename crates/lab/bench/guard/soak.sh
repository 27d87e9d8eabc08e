#!/bin/bash
# Floods modelled disks under guard, while guard and its child are stopped and killed.
#   sudo crates/lab/bench/guard/soak.sh BUILD [MINUTES]
# Each round writes a large file, small files or both, to ext4, XFS or btrfs. It unmounts the disk as
# soon as the writers end, mounts it again and compares checksums. One guard lives through the first
# half, so that a leak can show. In the second half it is also killed, and disks are replaced under it.
# `--only` takes on no disk that comes later, so guard then starts again; hot-plug.sh covers arrivals.
#
# Prints guard's resources each minute, and the counts at the end. Each mishap goes to standard error
# with its round. The status is 1 after a mishap, or if some fault never met a writer at work.
# FAULTS chooses among the faults, and SEED repeats an earlier run's choices.
set -euo pipefail
bench=$(dirname "$(realpath "$0")")/..
readonly LARGE_MIB=160 SMALL_MIB=100 STOP_S=4 PAUSE_MAX_US=2000000 ROUND_MAX_S=120
readonly FILE_SYSTEMS=(ext4 xfs btrfs) LOADS=(large small 'large small')
readonly MISHAPS=('busy umounts' 'wrong checksums' 'writers held for over 2 s' 'failed writers'
    'exits of guard' 'children that outlived guard')
build=$(realpath "${1:?usage: $0 BUILD [MINUTES]}") minutes=${2:-20} seed=${SEED:-$RANDOM}
read -ra faults <<<"${FAULTS:-none stop-guard stop-child kill-child kill-guard}"
unstall=$build/unstall work=$(mktemp -dp /dev/shm)
# shellcheck source=crates/lab/bench/guard/lib.sh
. "$bench/guard/lib.sh"
dirs=() devices=() owners=() writers=() targets=() round=0
declare -A counts=()
exec {tick}<> <(:)

finish() {
    kill -CONT "${targets[@]}" 2>/dev/null || true
    kill "${writers[@]}" 2>/dev/null || true
    stop_guard || true
    kill "${owners[@]}" 2>/dev/null || true
    wait
    rm -rf "$work"
}
trap finish EXIT

# A read that times out is a sleep without a new process.
nap() { read -rt "$1" -u "$tick" || true; }

count() { counts[$1]=$((${counts[$1]:-0} + 1)); }

# mishap KIND [DETAIL]
mishap() {
    count "$1"
    echo "round $round (${FILE_SYSTEMS[slot]}, $load, $fault): $*" >&2
}

# is_alive PID: a zombie is not.
is_alive() {
    local stat
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null && [[ ${stat##*) } != Z* ]]
}

# add_disk SLOT: the disk lasts until its owner is ended.
add_disk() {
    local pipe
    # shellcheck disable=SC2016 # The inner shell expands these.
    exec {pipe}< <(exec "$build/lab" disk flat --fs "${FILE_SYSTEMS[$1]}" --size 1G -- \
        setpriv --pdeathsig KILL sh -c 'echo $$ "$LAB_DEV" "$LAB_DIR"; exec sleep infinity')
    read -r -u "$pipe" "owners[$1]" "devices[$1]" "dirs[$1]" || fail "cannot make a disk"
    exec {pipe}<&-
}

# replace_disk SLOT
replace_disk() {
    kill "${owners[$1]}"
    while [[ -e ${dirs[$1]} ]]; do nap 0.1; done
    nap 2
    stop_guard || mishap 'exits of guard'
    add_disk "$1"
    # The old state names a device whose number may now be another's.
    guard_state=$(mktemp -dp "$work")
    start_guard "${dirs[@]}"
    count 'disks replaced'
}

# checksums DIR NAME...
checksums() { (cd "$1" && find "${@:2}" -type f -print0 | sort -z | xargs -0 cksum); }

start_writers() {
    local name
    for name in $load; do
        case $name in
        large) dd if="$work/large" of="$dir/large" bs=64K status=none & ;;
        small) tar xf "$work/small.tar" -C "$dir" & ;;
        esac
        writers+=($!)
    done
}

any_alive() {
    local pid
    for pid; do if is_alive "$pid"; then return 0; fi; done
    return 1
}

# Sends the round's signal. Sets $watched_until, the time up to which a writer must keep moving.
inject() {
    local children
    mapfile -t children < <(descendants "$guard")
    targets=() watched_until=0 orphans=()
    case $fault in
    *-guard) targets=("$guard") ;;
    *-child) targets=("${children[@]}") ;;
    esac
    if any_alive "${writers[@]}" && [[ $fault == none || ${targets[*]} ]]; then
        count "$fault, with a writer at work"
    fi
    ((${#targets[@]})) || return 0
    watched_until=$((${EPOCHREALTIME/./} + STOP_S * 1000000))
    case $fault in
    stop-*)
        kill -STOP "${targets[@]}"
        # In the background, since an unmount may be waiting for it.
        { sleep $STOP_S && kill -CONT "${targets[@]}" 2>/dev/null; } &
        waker=$!
        ;;
    kill-*) kill -KILL "${targets[@]}" ;;
    esac
    if [[ $fault == kill-guard ]]; then
        wait "$guard" 2>/dev/null || true
        orphans=("${children[@]}") watched_until=$((watched_until + ROUND_MAX_S * 1000000))
    fi
}

# Returns as soon as the last writer has ended.
watch_writers() {
    local pid now bytes end=$((SECONDS + ROUND_MAX_S)) written=() moved=() is_held=()
    while any_alive "${writers[@]}"; do
        ((SECONDS < end)) || fail "round $round ($fault): a writer is stuck"
        now=${EPOCHREALTIME/./}
        for pid in "${writers[@]}"; do
            ((now < watched_until)) || break
            { read -r _ && read -r _ bytes; } 2>/dev/null <"/proc/$pid/io" || continue
            if [[ $bytes != "${written[pid]:-}" ]]; then
                written[pid]=$bytes moved[pid]=$now
            elif ((now - moved[pid] > PAUSE_MAX_US)) && [[ -z ${is_held[pid]:-} ]]; then
                is_held[pid]=1
                mishap 'writers held for over 2 s' "in $(cat "/proc/$pid/wchan")"
            fi
        done
        nap 0.02
    done
    for pid in "${writers[@]}"; do wait "$pid" || mishap 'failed writers'; done
    writers=()
}

remount() {
    local complaint end=$((SECONDS + ROUND_MAX_S))
    if ! complaint=$(LC_ALL=C umount "$dir" 2>&1); then
        [[ $complaint == *busy* ]] || fail "$complaint"
        mishap 'busy umounts'
        until umount "$dir" 2>/dev/null; do
            ((SECONDS < end)) || fail "round $round ($fault): the disk stays busy"
            nap 0.5
        done
    fi
    mount "${devices[slot]}" "$dir"
}

verify() {
    local name
    for name in $load; do
        checksums "$dir" "$name" | cmp -s - "$work/$name.sums" || mishap 'wrong checksums' "$name"
        rm -rf "${dir:?}/$name"
    done
    sync -f "$dir"
}

# Undoes the round's fault, and starts guard again if it has gone.
recover() {
    local pid
    if [[ $waker ]]; then wait "$waker" || true; fi
    targets=()
    for pid in "${orphans[@]}"; do
        if is_alive "$pid"; then
            mishap 'children that outlived guard'
            kill -KILL "$pid"
        fi
    done
    if is_alive "$guard"; then return; fi
    [[ $fault == kill-guard ]] || mishap 'exits of guard'
    cat "$work/guard.log" >&2
    start_guard "${dirs[@]}"
}

print_resources() {
    local pid descriptors=()
    for pid in $(guard_processes); do descriptors+=("/proc/$pid/fd/"*); done
    echo "| $((SECONDS / 60)) | $round | $guard | $(guard_processes | wc -l) | ${#descriptors[@]}" \
        "| $(guard_total Threads) | $(guard_total VmRSS) |"
}

for fault in "${faults[@]}"; do
    [[ $fault =~ ^(none|(stop|kill)-(guard|child))$ ]] || fail "no such fault: $fault"
done
[[ $minutes =~ ^[1-9][0-9]*$ ]] || fail "MINUTES must be a whole number above zero"
echo "SEED=$seed" >&2
RANDOM=$seed
head -c ${LARGE_MIB}M /dev/urandom >"$work/large"
mkdir "$work/small"
head -c ${SMALL_MIB}M "$work/large" | split -a 4 -b 20000 - "$work/small/"
tar cf "$work/small.tar" -C "$work" small
for name in large small; do checksums "$work" $name >"$work/$name.sums"; done
for slot in "${!FILE_SYSTEMS[@]}"; do add_disk "$slot"; done
guard_state=$(mktemp -dp "$work")
start_guard "${dirs[@]}"

echo '| Minute | Rounds | Guard | Processes | Descriptors | Threads | Resident, KiB |'
echo '|---:|---:|---:|---:|---:|---:|---:|'
SECONDS=0 printed=0
print_resources
while ((SECONDS < minutes * 60)); do
    is_late=$((SECONDS >= minutes * 30))
    slot=$((round % ${#dirs[@]})) load=${LOADS[RANDOM % ${#LOADS[@]}]}
    dir=${dirs[slot]} fault=${faults[round % ${#faults[@]}]} waker=
    if [[ $fault == kill-guard ]] && ((!is_late)); then fault=none; fi
    round=$((round + 1))

    start_writers
    nap "0.$((RANDOM % 8 + 2))"
    inject
    watch_writers
    remount
    verify
    recover
    if ((is_late && round % 4 == 0)); then replace_disk "$slot"; fi
    if ((SECONDS / 60 > printed)); then
        printed=$((SECONDS / 60))
        print_resources
    fi
done
stop_guard || mishap 'exits of guard'

printf '\n| Of %d rounds | Count |\n|---|---:|\n' $round
for name in "${faults[@]/%/, with a writer at work}" 'disks replaced' "${MISHAPS[@]}"; do
    echo "| $name | ${counts[$name]:-0} |"
done
for name in "${MISHAPS[@]}"; do [[ -z ${counts[$name]:-} ]] || fail "there were $name"; done
for fault in "${faults[@]}"; do
    [[ ${counts[$fault, with a writer at work]:-} ]] || fail "$fault never met a writer at work"
done
