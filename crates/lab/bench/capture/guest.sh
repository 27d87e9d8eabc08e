#!/bin/bash
# Captures an NFSv3 client that writes 64 MiB, and prints the file in zstd and base64.
# Usage: guest.sh [synced|stock]. The first syncs after every 8 MiB, and the second only at the end.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
case ${1:-synced} in
synced) options=vers=3,wsize=131072 mib=8 ;;
stock) options=vers=3 mib=64 ;;
*) fail 'say synced or stock' ;;
esac
fresh_fs ext4 /dev/vda /srv >/dev/null
# Segments as small as Ethernet's, though the stack may hand over several at once.
ip link set lo mtu 1500 gso_max_segs 4
nfs_serve /srv
tcpdump -i any -B 131072 -Z root -w /tmp/nfs.pcap port 2049 2>/tmp/tcpdump.log &
tcpdump=$!
until grep -qs listening /tmp/tcpdump.log; do sleep 0.1; done
nfs_mount /srv /mnt "$options"
for ((part = 0; part < 64 / mib; part++)); do
    dd if=/dev/zero of="/mnt/$part" bs=1M count="$mib" conv=fsync status=none
done
umount /mnt
# tcpdump is handed its last packets after a second.
sleep 2
kill "$tcpdump"
wait "$tcpdump"
zstd -1c /tmp/nfs.pcap | base64
