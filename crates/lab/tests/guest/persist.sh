#!/bin/bash
# Persisted caps under the real udev and systemd-sysctl, in each order that a boot can have.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
rules=/etc/udev/rules.d/99-unstall.rules
sysctl_file=/etc/sysctl.d/99-unstall.conf

tune() { unstall tune "$@" --speed 8M --apply --persist --yes >/dev/null; }
caps() { for disk in vda vdb; do figure "$1_$disk" "$(<"/sys/block/$disk/bdi/max_bytes")"; done; }
is_warned() { [[ $(unstall check --json) == *cap-depends-on-boot-order* ]]; }

# The values that the kernel starts with.
reset() {
    echo 20 >/proc/sys/vm/dirty_ratio
    for disk in vda vdb; do echo 100 >"/sys/block/$disk/bdi/max_ratio"; done
}
run_sysctl() { /lib/systemd/systemd-sysctl --prefix=/vm; }
run_udev() {
    udevadm control --reload
    udevadm trigger --settle --action=add /sys/block/vd[ab]
}
# boot NAME STEP...
boot() {
    reset
    for step in "${@:2}"; do "$step"; done
    caps "$1"
}

mkdir -p /etc/sysctl.d /etc/udev/rules.d
fresh_fs ext4 /dev/vda /mnt/a
fresh_fs ext4 /dev/vdb /mnt/b
# The distribution's own rules only take time.
mount -t tmpfs tmpfs /usr/lib/udev/rules.d
/lib/systemd/systemd-udevd --daemon --resolve-names=never

# vda is capped under the kernel's own limit, and the run for vdb then lowers that.
tune /mnt/a
cp $rules /tmp/in-bytes.rules
tune /mnt/b --host
caps applied
boot udev_first run_udev run_sysctl
boot sysctl_first run_sysctl run_udev
! is_warned || fail "check warns of the new rules"

mv $sysctl_file /tmp/limit.conf
boot no_sysctl_file run_udev run_sysctl
mv /tmp/limit.conf $sysctl_file

# What a rule in bytes comes to.
cp /tmp/in-bytes.rules /etc/udev/rules.d/99-zz.rules
boot in_bytes run_udev run_sysctl
is_warned || fail "check does not find a rule in bytes"
rm /etc/udev/rules.d/99-zz.rules

cp $sysctl_file /tmp/limit.conf
unstall undo --yes >/dev/null
[[ ! -e $rules && ! -e $sysctl_file ]] || fail "undo left a file"

# The limit is the administrator's own.
cp /tmp/limit.conf /etc/sysctl.d/50-own.conf
reset
run_sysctl
tune /mnt/a --backlog 1s
boot own_limit run_udev run_sysctl
unstall undo --yes >/dev/null
rm /etc/sysctl.d/50-own.conf

# The rule for btrfs is a command that runs at each mount.
reset
umount /mnt/b
fresh_fs btrfs /dev/vdb /mnt/b
tune /mnt/b
tune /mnt/a --host
umount /mnt/b
reset
udevadm control --reload
mount /dev/vdb /mnt/b
udevadm settle
run_sysctl
figure mounted_early_btrfs "$(cat /sys/fs/btrfs/*/bdi/max_bytes)"
