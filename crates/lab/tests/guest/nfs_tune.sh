#!/bin/bash
# `unstall check`, `tune` and `undo` on an NFS server and its client, 40 ms apart.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
export LC_ALL=C

# bdi MOUNTPOINT: prints the folder of the mount's own settings.
bdi() { echo "/sys/class/bdi/$(mountpoint -d "$1")"; }
host() { grep -H '' /proc/sys/vm/dirty_* /proc/sys/net/ipv4/tcp_?mem; }
cap() { cat "$(bdi "$1")"/{max_ratio_fine,strict_limit}; }
everything() { host && cap /mnt/far && cat /sys/block/vda/bdi/{max_ratio_fine,strict_limit}; }
findings() { unstall check --json | grep -o '"nfs-[a-z-]*"' | tr -d '"' | sort | xargs; }
tune() { unstall tune "$@" --apply --yes; }

# same WHAT EXPECTED FOUND
same() { [[ $2 == "$3" ]] || fail "$1:"$'\n'"$(diff <(echo "$2") <(echo "$3"))"; }

mkdir -p /etc/sysctl.d /etc/udev/rules.d /srv/{disk,memory}
fresh_fs ext4 /dev/vda /srv/disk
mount -t tmpfs none /srv/memory
nfs_serve /srv/disk
nfs_serve /srv/memory async
nfs_delay 20ms
nfs_mount /srv/disk /mnt/far vers=4.2,soft,wsize=8192
# The guest has little memory. These limits are those of a larger machine.
sysctl -q vm.dirty_bytes=700000000 vm.dirty_background_bytes=600000000
before=$(everything) stock=$(cap /mnt/far)
lasting="nfs-export-async nfs-small-requests nfs-soft"
same "check at first" "nfs-export-async nfs-server-flushes-late nfs-small-requests nfs-soft nfs-tcp-buffers" "$(findings)"

tune /srv/disk --host --speed 80M
tune /mnt/far --host --speed 100M
same "check once tuned" "$lasting" "$(findings)"
same "the timers" "300 100" "$(sysctl -n vm.dirty_{expire,writeback}_centisecs | xargs)"
read -r _ _ largest </proc/sys/net/ipv4/tcp_wmem
((largest >= 16 << 20)) || fail "a send buffer may grow to $largest only"
unstall undo --yes
same "undo" "$before" "$(everything)"

# The next mount has another bdi, so the rule has to know the file system itself.
unstall tune /mnt/far --speed 40M --format sh >/tmp/cap.sh
tune /mnt/far --speed 40M --persist
same "the host, without --host" "$(head -n -4 <<<"$before")" "$(host)"
figure cap_applied "$(<"$(bdi /mnt/far)/max_bytes")"
nfs_delay 0ms
/lib/systemd/systemd-udevd --daemon --resolve-names=never
nfs_mount /srv/disk /mnt/again vers=3
nfs_mount /srv/memory /mnt/other vers=3
udevadm settle
figure cap_remounted "$(<"$(bdi /mnt/again)/max_bytes")"
same "strict_limit after a new mount" 1 "$(<"$(bdi /mnt/again)/strict_limit")"

unstall undo --yes
[[ ! -e /etc/udev/rules.d/99-unstall.rules ]] || fail "undo left the rule"
echo 100 >"$(bdi /mnt/again)/max_ratio"
sh /tmp/cap.sh
figure cap_by_script "$(<"$(bdi /mnt/again)/max_bytes")"
same "the other mount" "$stock" "$(cap /mnt/other)"
