#!/bin/bash
# What guard may change: a stick alone, then the whole host, and what it remembers in between.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
trap 'cat /tmp/guard.log' EXIT

values() { grep -sH '' "$@" || true; }
limits() { values /proc/sys/vm/dirty_*; }
settings() {
    values /sys/block/"$1"/{queue/{scheduler,nr_requests,max_sectors_kb},bdi/{max_ratio,strict_limit}}
}
can_cap() { [[ -e /sys/block/vda/bdi/strict_limit ]]; }
is_capped() { [[ $(</sys/block/"$1"/bdi/strict_limit) == 1 ]]; }
stick_is_stock() { [[ $(settings sda) == "$stock_stick" ]]; }
limits_are_fitted() { [[ $(limits) != "$stock_limits" ]]; }
said() { grep -q -- "$1" /tmp/guard.log; }

start() {
    : >/tmp/guard.log
    unstall guard --state-dir /tmp/state --config /tmp/guard.toml "$@" 2>/tmp/guard.log &
    guard=$!
}

stop() {
    kill "$guard"
    wait "$guard"
    [[ $(limits) == "$stock_limits" ]] || fail "stopping left: $(limits)"
    [[ $(settings vda) == "$stock_disk" ]] || fail "stopping left: $(settings vda)"
}

printf 'pace = false\nhost_limits = true\n' >/tmp/guard.toml
# Above the least that guard sets for a whole host.
echo 80 >/proc/sys/vm/dirty_ratio
fresh_fs ext4 /dev/vda /mnt/disk
stock_limits=$(limits) stock_disk=$(settings vda)

start --only removable
modprobe sd_mod
modprobe scsi_debug removable=1 dev_size_mb=32 delay=0
eventually test -b /dev/sda
mkfs.vfat -I /dev/sda >/dev/null
stock_stick=$(settings sda)
mkdir /mnt/stick
mount -t vfat /dev/sda /mnt/stick
eventually said 'sda: guarding /mnt/stick'
if can_cap; then eventually is_capped sda; fi
! said vda || fail "a fixed disk was guarded"
[[ $(settings vda) == "$stock_disk" ]] || fail "a fixed disk was changed"
umount /mnt/stick
eventually said 'sda: let go'
eventually stick_is_stock
stop

start
eventually said 'vda: guarding'
until [[ -e /tmp/enough ]]; do
    dd if=/dev/zero of=/mnt/disk/flood bs=1M count=32 conv=notrunc,fsync status=none
done &
flood=$!
eventually grep -qs bytes_per_s /tmp/state/speeds.json
touch /tmp/enough
wait "$flood"
if can_cap; then
    ! limits_are_fitted || fail "the host's limits were changed, although a device can be capped"
else
    eventually limits_are_fitted
fi
stop

# Nobody writes now, so a speed can only be the remembered one.
start
if can_cap; then eventually said 'vda: backlog capped at .* of work at'; else eventually limits_are_fitted; fi
! said 'cautious guess' || fail "the speed was forgotten"
stop

# A write to the host's limits fails and works at a later try, and so does putting them back.
forbid_limits() { mount --bind -o ro /proc/sys/vm /proc/sys/vm; }
limits_are_stock() { ! limits_are_fitted; }
if ! can_cap; then
    forbid_limits
    start
    eventually said 'not done: vm.dirty_bytes: .*; trying again'
    umount /proc/sys/vm
    eventually limits_are_fitted
    forbid_limits
    echo 'pace = false' >/tmp/guard.toml
    kill -HUP "$guard"
    eventually said 'cannot restore'
    umount /proc/sys/vm
    # A reload brings forward the look that comes every 30 s.
    kill -HUP "$guard"
    eventually limits_are_stock
    stop
fi
echo 'restored: all'
