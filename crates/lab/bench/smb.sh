#!/bin/bash
# Copies to Samba over a slow link, in four ways that take turns. Runs in the guest:
#   cargo build --release -p unstall -p unstall-lab
#   lab guest --kernel 6.12 crates/lab/bench/smb.sh [MIB [MBIT_PER_S]]
# The share is in memory, so the link is the only bottleneck. Each copy gets a new mount.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
mib=${1:-80} mbit=${2:-100}
ways=(stock run guard tune)
declare -A labels=(
    [stock]="Stock"
    [run]="\`unstall run\`"
    [guard]="\`unstall guard\`, just started"
    [tune]="After \`unstall tune --apply\`"
)

smb_serve /srv/share
tc qdisc replace dev lo root netem limit 100000 delay 1ms rate "${mbit}mbit"
exec {tick}<> <(:)
copy=(dd if=/dev/zero of=/mnt/smb/copy bs=256K "count=$((mib * 4))" status=none)

# finish WAY: copies, syncs and unmounts.
finish() {
    if [[ $1 == run ]]; then unstall run -- "${copy[@]}" 2>>/tmp/run.log; else "${copy[@]}"; fi
    sync -f /mnt/smb
    umount -i /mnt/smb
    echo "${EPOCHREALTIME/./}" >/tmp/ended
}

# measure WAY: adds a line to /tmp/WAY, of microseconds and KiB. A pause is a time in which the
# writer adds nothing and has more to write. The closing begins after its last write.
measure() {
    local job stats now=${EPOCHREALTIME/./} peak=0 pause=0 dirtied=0 began moved
    local account=(/sys/kernel/debug/bdi/cifs-*/stats)
    began=$now moved=$now
    finish "$1" &
    job=$!
    while kill -0 "$job" 2>/dev/null; do
        read -rt 0.05 -u "$tick" || true
        # The account goes with the mount.
        { read -rd '' stats <"${account[0]}"; } 2>/dev/null || true
        [[ $stats =~ back:\ +([0-9]+).*able:\ +([0-9]+).*Dirtied:\ +([0-9]+) ]] || continue
        now=${EPOCHREALTIME/./}
        peak=$((BASH_REMATCH[1] + BASH_REMATCH[2] > peak ? BASH_REMATCH[1] + BASH_REMATCH[2] : peak))
        if ((BASH_REMATCH[3] != dirtied)); then
            pause=$((dirtied > 0 && now - moved > pause ? now - moved : pause))
            moved=$now dirtied=${BASH_REMATCH[3]}
        fi
    done
    wait "$job"
    (($(stat -c %s /srv/share/copy) == mib << 20)) || fail "$1: the copy is incomplete"
    ((peak > 0)) || fail "$1: ${account[0]} showed no backlog"
    now=$(</tmp/ended)
    echo "$((now - began)) $peak $((now - moved)) $pause" >>"/tmp/$1"
}

# median WAY COLUMN DIVISOR
median() { cut -d ' ' -f "$2" "/tmp/$1" | sort -n | awk -v by="$3" 'NR == 2 { print $1 / by }'; }

# Programs load slowly the first time.
smb_mount share /mnt/smb
unstall run -- "${copy[@]}" count=1 2>>/tmp/run.log
umount -i /mnt/smb
for _ in 1 2 3; do
    for way in "${ways[@]}"; do
        rm /srv/share/copy
        smb_mount share /mnt/smb
        state=$(mktemp -d)
        if [[ $way == guard ]]; then
            unstall guard --only /mnt/smb --state-dir "$state" 2>"$state.log" &
            guard=$!
            eventually grep -qs ': guarding' "$state.log"
            sleep 1
        elif [[ $way == tune ]]; then
            unstall tune /mnt/smb --speed "$((mbit * 122))K" --state-dir "$state" --apply --yes \
                &>"$state.log" || fail "tune: $(<"$state.log")"
        fi
        measure "$way"
        if [[ $way == guard ]]; then
            kill "$guard"
            wait "$guard"
        fi
    done
done

echo "| Way | Total, s | Peak backlog, MiB | Close, sync and unmount, s | Longest pause in writing, s |"
echo "|---|---:|---:|---:|---:|"
for way in "${ways[@]}"; do
    printf '| %s | %.1f | %.0f | %.1f | %.2f |\n' "${labels[$way]}" "$(median "$way" 1 1e6)" \
        "$(median "$way" 2 1024)" "$(median "$way" 3 1e6)" "$(median "$way" 4 1e6)"
done
