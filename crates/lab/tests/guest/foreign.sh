#!/bin/bash
# Copies to file systems whose write-back cannot be steered. Checks the bytes, and reports what the
# disk underneath had taken when unstall returned. Usage: foreign.sh FUSE_MIB DEAF_MIB
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh

make_source "$1"
modprobe fuse
mkdir /mnt/top
run=(unstall run --report /tmp/report.json -- cp /tmp/source /mnt/top/copy)

fresh_fs ext4 /dev/vda /mnt/disk
bindfs /mnt/disk /mnt/top
paced bindfs vda "${run[@]}"
# More files than unstall syncs one by one.
split -n 48 /tmp/source /tmp/part
paced bindfs_many vda unstall run --report /tmp/report.json -- cp /tmp/part* /mnt/top
umount /mnt/top
is_on_disk /mnt/disk/copy
cat /mnt/disk/part* | cmp - /tmp/source

# ext4 is made to ignore the hints: strace answers them in its place, for unstall alone.
make_source "$2"
sync
paced deaf vda strace -f -b execve -qq -o /dev/null -P /mnt/disk/deaf \
    -e inject=sync_file_range,pread64:retval=0 \
    unstall run --report /tmp/report.json -- cp /tmp/source /mnt/disk/deaf
is_on_disk /mnt/disk/deaf
umount /mnt/disk

make_source "$1"
mkntfs --quiet --fast --force /dev/vda 2>/dev/null
ntfs-3g -o big_writes /dev/vda /mnt/top
sync /dev/vda
paced ntfs_3g vda "${run[@]}"
is_on_disk /mnt/top/copy
