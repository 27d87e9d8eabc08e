#!/bin/bash
# Watches and records a copy to NFS. Then the server goes away under a writer, and `watch`, `record`
# and `guard` must go on, start and stop, and `check` must end. Needs one slow disk.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
cd /tmp
trap '(($? == 0)) || { tail -n 20 guard*.log; cat "/proc/${guard:-1}"/task/*/stack; }' EXIT

patience_s=40

has_lines() { (($(wc -l <"$1") >= $2)); }
more_ticks() { eventually has_lines ticks $(($(wc -l <ticks) + $1)); }
has_ended() { [[ ! -e /proc/$1 ]]; }
calls() { awk -v name="$1:" '$1 == name { print $2 }' /proc/self/mountstats; }

stop() {
    kill "$1"
    eventually has_ended "$1"
    wait "$1"
}

fresh_fs ext4 /dev/vda /srv/export
nfs_serve /srv/export

# An overlay and a swap file whose paths will lead into the NFS mount, as a container's can.
mkdir -p /mnt/{nfs,overlay} /srv/export/hidden/{lower,upper,work}
mount --bind /srv/export/hidden /mnt/nfs
mount -t overlay -o lowerdir=/mnt/nfs/lower,upperdir=/mnt/nfs/upper,workdir=/mnt/nfs/work \
    overlay /mnt/overlay
fallocate -l 1M /mnt/nfs/swap
chmod 600 /mnt/nfs/swap
mkswap -q /mnt/nfs/swap
swapon /mnt/nfs/swap
# Without caches, any look at the mount needs the server.
nfs_mount /srv/export /mnt/nfs vers=4.2,actimeo=0,lookupcache=none

: >ticks
unstall watch --json --interval 500ms >ticks &
watcher=$!
unstall record -o all.rec --interval 500ms &
recorder=$!
more_ticks 2
before=("$(calls WRITE)" "$(calls COMMIT)")
dd if=/dev/zero of=/mnt/nfs/copy bs=1M count=8 conv=fsync status=none
more_ticks 2
figure writes $(($(calls WRITE) - before[0]))
figure commits $(($(calls COMMIT) - before[1]))
sed 's/^/tick: /' ticks
echo "mountstats: $(unstall explain --json /proc/self/mountstats /proc/net/rpc/nfsd | tr -d '\n')"

printf '[[writer]]\nprogram = "dd"\n' >guard.toml
unstall guard --config guard.toml --state-dir /tmp/state &>guard.log &
guard=$!
while head -c 512K /dev/zero; do sleep 0.3; done |
    (cd /mnt/nfs && exec dd of=stream bs=256K status=none) &
writer=$!
eventually grep -q 'guarding /mnt/nfs; floods are not paced' guard.log
eventually test -s /srv/export/stream

nfs_vanish
stat -f /mnt/nfs >/dev/null &
stuck=$!
# A new mount has everybody survey the machine again.
mkdir /mnt/again
mount --bind /srv/export /mnt/again
gone_at=$(wc -l <ticks)
more_ticks 2
unstall watch --json --count 2 --interval 100ms >late
has_lines late 2
unstall check >/dev/null
unstall record -o late.rec --duration 1s
stop "$guard"
unstall guard --state-dir /tmp/state &>guard-late.log &
guard=$!
eventually grep -q vda guard-late.log
stop "$guard"
# A silence is reported from 5 s on.
eventually has_lines ticks $((gone_at + 14))
stop "$watcher"
stop "$recorder"
has_ended "$stuck" && fail "the server did not go away"
echo "recording: $(unstall explain --json all.rec | tr -d '\n')"
kill -KILL "$writer" "$stuck"
nfs_return
