#!/bin/bash
# Copies more than a cgroup's memory limit, which includes unstall: as root, and as an unprivileged
# PID 1. Usage: cgroup.sh MIB LIMIT_MIB
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh

make_source "$1"
fresh_fs ext4 /dev/vda /mnt/disk
chmod 777 /mnt/disk
group=/sys/fs/cgroup/job
echo "+memory +io" >/sys/fs/cgroup/cgroup.subtree_control
mkdir $group
echo "$2M" >$group/memory.max

confined() {
    echo 0 >$group/cgroup.procs
    exec "$@"
}

copy=(cp /tmp/source /mnt/disk/copy)
run=(unstall run --report /tmp/report.json)
container=(unshare --pid --cgroup --fork --mount-proc sh -ec
    'umount /sys/fs/cgroup; mount -t cgroup2 -o ro none /sys/fs/cgroup; exec "$@"' -
    setpriv --reuid nobody --regid nogroup --clear-groups)

peak_backlog cgroup_stock confined "${copy[@]}"
rm /mnt/disk/copy
sync
paced cgroup_root vda confined "${run[@]}" -- "${copy[@]}"
is_on_disk /mnt/disk/copy
rm /mnt/disk/copy
sync
rm /tmp/report.json
# shellcheck disable=SC2016
paced cgroup_init vda confined "${container[@]}" "${run[@]}" -- \
    sh -c '[ $PPID = 1 ] && [ "$(id -u)" != 0 ] && "$@"' - "${copy[@]}"
is_on_disk /mnt/disk/copy
figure oom_kills "$(sed -n 's/^oom_kill //p' $group/memory.events)"
