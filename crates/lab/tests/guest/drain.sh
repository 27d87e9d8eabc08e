#!/bin/bash
# Drains a machine with a slow disk, a removable one and a dead mount, then takes the removable one
# through each use that forbids unplugging it.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

# expect STATUS CMD...: runs CMD, and keeps what it prints in `out` and `err`.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    cat err out
    ((status == wanted)) || fail "$* ended with $status"
}
said() { grep -q -- "$1" "${2:-out}" || fail "did not say: $1"; }
unsafe() {
    said "$1"
    ! grep -q 'Safe to unplug' out || fail "called it safe, although: $1"
}
nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }

modprobe sd_mod
modprobe scsi_debug removable=1 num_parts=2 dev_size_mb=32 delay=0
until [[ -b /dev/sda2 ]]; do sleep 0.1; done
mkfs.vfat /dev/sda1 >/dev/null
mkdir -p /mnt/stick /mnt/dead
mount -t vfat /dev/sda1 /mnt/stick
fresh_fs ext4 /dev/vda /mnt/disk
mkdir /mnt/disk/inner
mount --bind /mnt/stick /mnt/disk/inner

expect 2 unstall drain --drop-cache

# A file system whose server never answers.
modprobe fuse
exec {server}<>/dev/fuse
mount -i -t fuse -o "fd=$server,rootmode=40000,user_id=0,group_id=0" dead /mnt/dead
head -c 4M /dev/zero >/mnt/stick/file
head -c 20M /dev/zero >/mnt/disk/file
expect 1 unstall drain {server}>&-
[[ $(head -1 out) == sda* ]] || fail "the removable disk did not come first"
unsafe 'umount /mnt/stick'
said '^vda (/mnt/disk): everything is written'
said '^fuse (/mnt/dead): no progress'
said 'vda (/mnt/disk): [0-9.]* MiB left, ' err
exec {server}>&-
expect 1 unstall drain
said '^fuse (/mnt/dead): write error'
umount -l /mnt/dead

expect 0 unstall drain --drop-cache /mnt/disk
said 'Dropped.* 1 file '
said 'Left alone: 1 other mount'
umount /mnt/disk/inner

# The mounted partition beside it says nothing of one that cannot be opened.
expect 1 nobody unstall drain /dev/sda2
unsafe 'Cannot open /dev/sda2'

chmod 700 /mnt/disk
head -c 1M /dev/zero >/mnt/disk/file
expect 0 nobody unstall drain
said '^vda (/mnt/disk): written by sync'
said '^Everything is written'

exec {held}</mnt/stick/file
umount -l /mnt/stick
expect 0 unstall drain /dev/sda
unsafe 'something unseen'
exec {held}<&-

mkswap /dev/sda2 >/dev/null
swapon /dev/sda2
expect 0 unstall drain /dev/sda1
unsafe 'swapoff /dev/sda2'
swapoff /dev/sda2

modprobe loop
loop=$(losetup --find --show /dev/sda2)
expect 0 unstall drain /dev/sda
unsafe 'loop0 is built on it'
losetup --detach "$loop"

expect 1 nobody unstall drain /dev/sda
unsafe 'its own cache was not flushed'
chmod a+r /dev/sda
expect 0 nobody unstall drain /dev/sda
unsafe 'not every process can be seen'

expect 0 unstall drain
said 'Safe to unplug'
