#!/bin/bash
# Holds what unstall assumes of others against the real ones: how the kernel treats a cgroup without
# the io controller, and how the readers of system files treat characters that nobody sees.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

# As systemd leaves a rootless container: memory is handed down, and io is not.
fresh_fs ext4 /dev/vda /mnt/disk
user=/sys/fs/cgroup/user
echo "+memory +io" >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p $user/{writer,idle}
echo +memory >$user/cgroup.subtree_control
echo 128M >$user/writer/memory.max
echo 32M >$user/idle/memory.max
[[ ! -e $user/writer/io.stat ]] || fail "the cgroup has an io.stat"
inside() { (echo 0 >"$user/$1/cgroup.procs" && exec "${@:2}"); }
cap() {
    unstall tune /mnt/disk --speed 10M --format sh | sed -En '/max_bytes/s/.*echo ([0-9]+) .*/\1/p'
}

sysctl -q vm.dirty_bytes=300000000
inside idle sleep 600 &
dd if=/dev/zero of=/mnt/disk/host bs=1M count=20 conv=fsync status=none
figure cap_beside_idle "$(cap)"
inside writer dd if=/dev/zero of=/mnt/disk/file bs=1M count=20 conv=fsync status=none
figure cap_beside_writer "$(cap)"
# The kernel keeps a write-back account for the cgroup, which it knows by its folder's inode.
grep -Eq "^WbCgIno: +$(stat -c %i $user/writer)$" /sys/kernel/debug/bdi/"$(</sys/block/vda/dev)"/wb_stats ||
    fail "the kernel does not write back by cgroup here"

bom=$'\xef\xbb\xbf' no_break_space=$'\xc2\xa0'
mkdir -p /etc/sysctl.d /srv/{bom,crlf,continued,space}
printf '%s\r\n' "${bom}vm.dirty_expire_centisecs = 1111" "${no_break_space}vm.dirty_expire_centisecs = 2222" \
    'vm.dirty_writeback_centisecs = 444' >/etc/sysctl.d/50-lab.conf
for reader in /lib/systemd/systemd-sysctl 'sysctl -e -p'; do
    sysctl -q vm.dirty_expire_centisecs=3000 vm.dirty_writeback_centisecs=500
    $reader /etc/sysctl.d/50-lab.conf
    timers=$(sysctl -n vm.dirty_{expire,writeback}_centisecs | xargs)
    [[ $timers == "3000 444" ]] || fail "$reader set $timers"
done

mkdir -p /var/lib/nfs
touch /var/lib/nfs/{etab,rmtab}
all='*(rw,async,no_subtree_check)'
printf '%s\r\n' "$bom/srv/bom $all" "/srv/crlf $all" "/srv/continued \\" " $all" \
    "/srv/space$no_break_space$all" >/etc/exports
unstall check --json >/tmp/check.json
echo "sysctl findings: $(jq -r '.findings[].id | select(startswith("sysctl"))' /tmp/check.json | xargs)"
echo "async to check: $(grep -o '/srv/[a-z]*' /tmp/check.json | sort -u | xargs)"
# It complains of the lines that it cannot use, and goes on.
exportfs -r || true
echo "async to exportfs: $(awk '/^\// && $2 ~ /rw,async/ { print $1 }' /var/lib/nfs/etab | sort -u | xargs)"
