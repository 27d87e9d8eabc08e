#!/bin/bash
# Runs the unit whose text is $1 under systemd, as the first process of a PID namespace.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
trap 'cat /tmp/guard.log' EXIT
unit=unstall-guard.service

values() { grep -sH '' "$@" || true; }
limits() { values /proc/sys/vm/dirty_*; }
queue() { values /sys/block/vda/queue/{scheduler,nr_requests,max_sectors_kb,wbt_lat_usec}; }
cap() { values /sys/block/vda/bdi/{max_ratio,max_ratio_fine,strict_limit}; }
is_capped() { [[ $(</sys/block/vda/bdi/strict_limit) == 1 ]]; }
cap_is_stock() { [[ $(cap) == "$stock_cap" ]]; }
queue_is_short() { [[ $(queue) != "$stock_queue" ]]; }
inside() { nsenter --target "$manager" --pid --mount "$@"; }
property() { inside systemctl show --value --property "$1" $unit; }

boot_systemd() {
    # Otherwise systemd mounts a /run of its own.
    mount --bind /run /run
    mkdir -p /run/units/$unit.d /run/none /etc/unstall
    echo "${1//\/usr\/bin\/unstall//build/unstall}" >/run/units/$unit
    printf '[Service]\nStandardOutput=append:/tmp/guard.log\nRestart=no\n' >/run/units/$unit.d/lab.conf
    printf '[Unit]\nDefaultDependencies=no\n' | tee /run/units/{sysinit,basic}.target >/dev/null
    echo 0123456789abcdef0123456789abcdef >/etc/machine-id
    container=lab SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/none \
        SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none unshare --pid --fork --mount-proc \
        /lib/systemd/systemd --system --unit=basic.target --log-target=null &>>/tmp/guard.log &
    eventually test -S /run/systemd/private
    manager=$(</proc/$!/task/$!/children)
    manager=${manager% }
}

reload() {
    echo "$1" >/etc/unstall/guard.toml
    inside systemctl reload $unit
}

boot_systemd "$1"
stock_limits=$(limits) stock_queue=$(queue) stock_cap=$(cap)
# This returns once guard has said that it is ready.
inside systemctl start $unit
pid=$(property MainPID)
[[ $(inside readlink "/proc/$pid/ns/mnt") == "$(readlink "/proc/$manager/ns/mnt")" ]] ||
    fail "guard does not share the host's mounts"

mkfs.ext4 -q -E nodiscard,assume_storage_prezeroed=1 /dev/vda
inside mount /dev/vda /mnt
# The unit's filters let it find a flood, by a large file and by small ones, and hold it.
held() { grep -q "a flood from $1 .* has ended: [1-9].* held for [1-9]" /tmp/guard.log; }
is_watching() { [[ $(inside unstall status --json) == *'"watching"'* ]]; }
eventually is_watching
inside dd if=/dev/zero of=/mnt/flood bs=4K count=6400 status=none
eventually held dd
inside sh -c 'mkdir /mnt/parts; cd /mnt/parts; exec split -b 256K ../flood'
eventually held split
[[ $(queue) == "$stock_queue" ]] || fail "the queue was changed, although pacing did the job"

reload 'pace = false'
inside sh -c 'while :; do dd if=/dev/zero of=/mnt/flood bs=1M count=200 conv=notrunc status=none; done' &
eventually queue_is_short
if [[ -e /sys/block/vda/bdi/strict_limit ]]; then
    eventually is_capped
    reload $'pace = false\n[[device]]\nname = "vda"\ncap = false'
    eventually cap_is_stock
    reload 'pace = false'
    eventually is_capped
fi
[[ $(limits) == "$stock_limits" ]] || fail "the host's limits were changed"

reload 'nonsense = 1'
eventually grep -q 'line 1: unknown field' /tmp/guard.log
[[ $(property MainPID) == "$pid" ]] || fail "guard did not survive a bad file"
reload 'pace = false'

is_restored() { [[ $(limits) == "$stock_limits" ]] && cap_is_stock && ! queue_is_short; }
inside systemctl stop $unit
echo "stopped: $(property Result)"
is_restored || fail "stopping left: $(queue) $(cap)"

if [[ -e /sys/block/vda/bdi/strict_limit ]]; then
    inside systemctl start $unit
    eventually is_capped
    inside kill -KILL "$(property MainPID)"
    eventually is_restored
fi
