#!/bin/bash
# Writes to NFS in every way that unstall has. Reports the most that was uncommitted, and the commits.
# Usage: nfs_run.sh MIB
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh
mib=$1
fresh_fs ext4 /dev/vda /srv
nfs_serve /srv
nfs_mount /srv /mnt/4
mkdir /small
mount -i -t tmpfs -o size=1M small /small
nfs_serve /small
nfs_mount /small /mnt/3 vers=3
make_source "$mib"
account=/sys/kernel/debug/bdi/$(mountpoint -d /mnt/4)/stats
exec {tick}<> <(:)

commits() { awk '$1 == "COMMIT:" { print $2; exit }' /proc/self/mountstats; }

# measure NAME CMD...: CMD leaves the source in /mnt/4/NAME.
measure() {
    local name=$1 peak=0 now job before
    shift
    before=$(commits)
    "$@" &
    job=$!
    while kill -0 "$job" 2>/dev/null; do
        read -rt 0.1 -u "$tick" || true
        [[ $(<"$account") =~ back:\ +([0-9]+).*able:\ +([0-9]+) ]]
        now=$(((BASH_REMATCH[1] + BASH_REMATCH[2]) * 1024))
        peak=$((now > peak ? now : peak))
    done
    wait "$job"
    figure "$name" "$peak"
    figure "${name}_commits" $(($(commits) - before))
    cmp /tmp/source "/srv/$name"
}

copy=(dd if=/tmp/source bs=128K status=none)
measure both unstall run -- "${copy[@]}" of=/mnt/4/both
measure library /build/examples/copy /tmp/source /mnt/4/library 2>/dev/null

# Any close would commit the backlog, so its writer stays until it has been drained.
mkfifo /tmp/feed
dd if=/tmp/feed of=/mnt/4/drain bs=128K status=none &
exec {feed}>/tmp/feed
cat /tmp/source >&"$feed"
until [[ $(stat --cached=always -c %s /mnt/4/drain) == $((mib << 20)) ]]; do sleep 0.1; done
measure drain unstall drain /mnt/4
exec {feed}>&-

# A file that the pacer still had open would linger under another name.
unstall run -- sh -ec 'mkdir /mnt/4/d; head -c 2M /tmp/source >/mnt/4/d/f; rm -r /mnt/4/d'

# The write succeeds, the pacer's commit finds the server full, and only the close can say so.
status=0
unstall run -- sh -c '{ head -c 2M /tmp/source; sleep 1; } |
    dd of=/mnt/3/full bs=2M iflag=fullblock status=none' 2>/tmp/said || status=$?
figure full_status "$status"
grep '^dd: ' /tmp/said
