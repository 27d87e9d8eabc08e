#!/bin/bash
# `unstall check`, `tune`, `guard` and `undo` on mounts of Samba, and on the guest's own 9p mounts.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

# backlog MOUNTPOINT: prints what `check` says may pile up there.
backlog() {
    unstall check --json | jq --arg at "$1" '.devices[] | select(.mounts == [$at]).backlog_bytes'
}
caps() { grep -H '' /sys/class/bdi/{cifs,smb3}-*/{max_ratio_fine,strict_limit}; }

smb_serve /srv/{one,two,three}
smb_mount one /mnt/one
smb_mount two /mnt/two smb3
sysctl -q vm.dirty_bytes=700000000
before=$(caps)

unstall tune /mnt/one --speed 40M --apply --yes
figure tuned_cap "$(cat /sys/class/bdi/cifs-*/max_bytes)"
figure tuned_checked "$(backlog /mnt/one)"
figure stock_cap "$(cat /sys/class/bdi/smb3-*/max_bytes)"
unstall undo --yes
[[ $(caps) == "$before" ]] || fail "undo left $(caps)"

# guard caps a mount, and takes the cap off once there are two of its type.
unstall guard --only /mnt/one 2>/tmp/guard.log &
guard=$!
is_strict() { [[ $(cat "$bdi/strict_limit") == "$1" ]]; }
bdi=$(echo /sys/class/bdi/cifs-*)
write_until_capped() { dd if=/dev/zero of=/mnt/one/file bs=1M count=8 status=none && is_strict 1; }
eventually write_until_capped
smb_mount three /mnt/three
eventually grep -q 'let go: .* another mount of its type' /tmp/guard.log
eventually is_strict 0
kill "$guard"
wait "$guard"

# Neither of the two is known, so tune gives a command that caps both.
before=$(caps)
advice=$(unstall tune /mnt/three --speed 40M --apply --yes | tr '\n' ' ')
[[ $(caps) == "$before" ]] || fail "tune guessed: $(caps)"
[[ $advice =~ echo\ .*strict_limit ]] || fail "no command in: $advice"
sh -c "${BASH_REMATCH[0]//sudo /}"
figure by_hand_checked "$(backlog /mnt/three)"

if refusal=$(timeout 60 unstall guard --only /mnt/three 2>&1); then fail "guard guessed"; fi
[[ $refusal == *"which of cifs-"* ]] || fail "guard said: $refusal"

for bdi in /sys/class/bdi/9p-*; do
    echo 41943040 >"$bdi/max_bytes"
    echo 1 >"$bdi/strict_limit"
done
figure 9p_checked "$(backlog /lab)"
