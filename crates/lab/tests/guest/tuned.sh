#!/bin/bash
# The profile of `unstall tune --format tuned` under the real tuned.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
command -v tuned >/dev/null || fail "tuned is missing: install Debian's package of that name"
trap '(($? == 0)) || cat /tmp/tuned.log' EXIT

settings() {
    grep -H '' /proc/sys/vm/{dirty_*,swappiness} /sys/block/vda/bdi/{max_ratio_fine,strict_limit} \
        /sys/block/vda/queue/{scheduler,nr_requests,max_sectors_kb}
}
# holds FILE VALUE
holds() { [[ $(<"$1") == "$2" ]] || fail "$1 is $(<"$1"), not $2"; }
# planned KEY: its value in the profile.
planned() { sed -n "s|^$1=||p" /etc/tuned/unstall/tuned.conf; }

# round_trip NAME: from the present settings, switches the profile on and off.
round_trip() {
    local before daemon file
    before=$(settings)
    : >/tmp/tuned.log
    tuned --no-dbus --no-socket --profile unstall --log /tmp/tuned.log &
    daemon=$!
    eventually grep -q "static tuning from profile 'unstall' applied" /tmp/tuned.log
    ! grep ERROR /tmp/tuned.log || fail "tuned could not apply all of the profile"
    for file in dirty_bytes dirty_background_bytes; do
        holds /proc/sys/vm/$file "$(planned vm.$file)"
    done
    for file in /sys/class/block/vda/{queue/{nr_requests,max_sectors_kb},bdi/strict_limit}; do
        holds "$file" "$(planned "$file")"
    done
    grep -qF '[mq-deadline]' /sys/block/vda/queue/scheduler || fail "the scheduler was not set"
    holds /proc/sys/vm/swappiness 7
    figure "cap_from_$1" "$(</sys/block/vda/bdi/max_bytes)"
    kill "$daemon"
    wait "$daemon"
    diff <(echo "$before") <(settings) || fail "from $1, tuned did not put everything back"
}

mkdir -p /etc/tuned/{base,unstall} /run/tuned
printf 'dynamic_tuning = 0\n' >/etc/tuned/tuned-main.conf
# The profile in use has a setting that is to stay, and limits that are to give way.
cat >/etc/tuned/base/tuned.conf <<END
[sysctl]
vm.swappiness=7
vm.dirty_background_bytes=50000000
vm.dirty_ratio=40
END
echo base >/etc/tuned/active_profile
fresh_fs ext4 /dev/vda /mnt/disk
echo none >/sys/block/vda/queue/scheduler
print() { unstall tune /mnt/disk --host --speed 8M --format tuned; }
print >/etc/tuned/unstall/tuned.conf
cat /etc/tuned/unstall/tuned.conf

round_trip ratios
holds /etc/tuned/active_profile unstall
[[ $(print) == *$'\ninclude=base\n'* ]] || fail "a second profile loses the first one's include"
sysctl -q vm.dirty_bytes=500000001 vm.dirty_background_bytes=150000001
round_trip sizes
