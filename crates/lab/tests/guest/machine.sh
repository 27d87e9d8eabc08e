#!/bin/bash
# Checks what the guest offers to tests, then exits with the given status.
# Usage: machine.sh KERNEL WORDS STATUS
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

[[ $(uname -r) == "$1".* ]]
echo "words: $2" >/dev/stderr
figure vda_bytes "$(blockdev --getsize64 /dev/vda)"
figure vdb_bytes "$(blockdev --getsize64 /dev/vdb)"

[[ $(cd /sys/class/net && echo *) == lo ]] || fail "the guest has a network"
[[ -x /build/lab ]]
for dir in /usr /build /lib/modules; do
    [[ ! -w $dir ]] || fail "$dir is writable"
done
grep -qw memory /sys/fs/cgroup/cgroup.controllers
[[ -d /sys/kernel/tracing/events/writeback && -d /sys/kernel/debug/bdi ]]

# Mounting loads a file system's module, and those that it needs, without being told.
fresh_fs vfat /dev/vda /mnt/stick
echo kept >/mnt/stick/file
umount /mnt/stick
mount /dev/vda /mnt/stick
[[ $(</mnt/stick/file) == kept ]]
modprobe -a exfat f2fs xfs btrfs overlay raid1 dm-mod nfsd nfsv3 nbd

# A process that is left running does not keep the guest up.
sleep 1000 &
exit "$3"
