#!/bin/sh
# The guest's first process, under busybox: builds a root around the host's /usr, runs /lab/script,
# and leaves its output and status in /lab.
set -eu

share() {
    mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose "$1" "$2"
}

mkdir -p /build /lib/modules /mnt /proc /run /sys /tmp /usr /var/tmp
chmod 1777 /tmp /var/tmp
# Busybox finds its other commands through /proc.
/busybox mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t debugfs debugfs /sys/kernel/debug
mount -t tracefs tracefs /sys/kernel/tracing
share usr /usr
share build /build
share modules /lib/modules
ln -s usr/bin usr/sbin usr/lib64 /
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
tar -xf /lab/root.tar -C /
ln -s /proc/self/mounts /etc/mtab
ip link set lo up

# A sign of life tells a frozen machine from a script that hangs. The host may ask where that does.
(
    until [ -e /lab/list-processes ]; do
        echo >>/lab/pulse
        sleep 5
    done
    /usr/bin/ps -L --ppid 2 -N -o pid,stat,wchan:24,args
) &

# The script writes to a pipe, so that its output is no file for a pacer to find.
mkfifo /run/output
cat /run/output >/lab/output &
copier=$!
status=0
cd /tmp
env -i PATH=/build:/usr/sbin:/usr/bin HOME=/root /bin/sh /lab/command \
    </dev/null >/run/output 2>&1 || status=$?

# Something that the script left running may hold the pipe open.
(sleep 2 && kill "$copier") &
wait "$copier" || true
echo "$status" >/lab/status
echo b >/proc/sysrq-trigger
