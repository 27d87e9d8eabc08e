#!/bin/bash
# ext4 on the kernel's NBD client on unstall serve on /dev/vda: a copy with little memory left, then
# a modelled power cut. Killing the server loses its cache, as a cut would, but tears no sector.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

readonly FREE_MIB=32 COPY_MIB=48 FILES=8

# The bytes of file N: 100 KB and more of the source, from a place of its own.
contents() { dd if=source bs=1001 skip="$1" count=$((100 + $1)) status=none "${@:2}"; }
# Copies of the source, COUNT times.
repeated() { for ((i = 0; i < $1; i++)); do echo source; done | xargs cat; }
scanned() { awk '/^pgscan_(kswapd|direct) / { sum += $2 } END { print sum }' /proc/vmstat; }

# The kernel lowers its dirty limit only slowly. One set before the ballast would fill all that is left.
echo $((12 << 20)) >/proc/sys/vm/dirty_bytes
head -c 1M /dev/urandom >source
modprobe nbd nbds_max=1
fresh_fs ext4 /dev/vda /mnt/disk
umount /mnt/disk
unstall serve /dev/vda --socket /run/socket --cache 16M 2>said &
server=$!
until [[ -S /run/socket ]]; do
    [[ -d /proc/$server ]] || fail "the server ended: $(<said)"
    sleep 0.1
done
nbd-client -unix /run/socket /dev/nbd0 -block-size 4096 -connections 2 >/dev/null
mount -t ext4 /dev/nbd0 /mnt/disk
mount -t ext4 /dev/vda /mnt 2>/dev/null && fail "the served disk could be mounted"

figure locked $(($(awk '/^VmLck/ { print $2 }' /proc/$server/status) * 1024))
[[ $(</proc/$server/oom_score_adj) == -1000 ]] || fail "the OOM killer may pick the server"
# PR_SET_IO_FLUSHER sets PF_MEMALLOC_NOIO and PF_LOCAL_THROTTLE, for one thread and its children.
for stat in /proc/"$server"/task/*/stat; do
    line=$(<"$stat")
    read -ra fields <<<"${line##*) }"
    ((fields[6] & 0x80000)) || fail "a thread may wait for I/O to find memory: $line"
done

# There is no swap, so the ballast stays, and reclaim must wait for the server to clean pages.
# The classic reclaim waits for dirty pages, where the multi-generation one kills the writer.
echo n >/sys/kernel/mm/lru_gen/enabled
mkdir /mnt/ballast
mount -t tmpfs -o size=100% ballast /mnt/ballast
available=$(awk '/^MemAvailable/ { print int($2 / 1024) }' /proc/meminfo)
fallocate -l $((available - FREE_MIB))M /mnt/ballast/ballast
before=$(scanned)
repeated $COPY_MIB | dd of=/mnt/disk/copy bs=1M iflag=fullblock conv=fsync status=none
figure pages_scanned $(($(scanned) - before))
umount /mnt/ballast
echo "copied after ${SECONDS}s"

# The cut comes while one writer streams and another makes files, noting each that fsync confirmed.
touch confirmed
(repeated 200 | dd of=/mnt/disk/stream bs=1M iflag=fullblock oflag=direct status=none) 2>/dev/null &
stream=$!
(
    for ((n = 0; ; n++)); do
        contents $n "of=/mnt/disk/file$n" conv=fsync || exit 0
        echo $n >>confirmed
    done
) 2>/dev/null &
files=$!
until (($(wc -l <confirmed) >= FILES)); do
    [[ -d /proc/$files ]] || fail "a file could not be written: $(<said)"
    sleep 0.2
done
kill -KILL $server
wait $server 2>/dev/null || true
# The kernel keeps the unanswered requests until it is told to give up.
nbd-client -d /dev/nbd0 >/dev/null 2>&1 || true
wait $stream && fail "the stream ended before the cut"
wait $files
umount /mnt/disk
echo "cut after ${SECONDS}s"

dumpe2fs -h /dev/vda 2>/dev/null | grep needs_recovery >/dev/null || fail "the cut left it clean"
e2fsck -p -E journal_only /dev/vda
e2fsck -fn /dev/vda
mount -t ext4 -o ro /dev/vda /mnt/disk
repeated $COPY_MIB | cmp - /mnt/disk/copy
whole=0
while read -r n; do
    contents "$n" | cmp - "/mnt/disk/file$n"
    whole=$((whole + 1))
done <confirmed
figure whole_files $whole
sed 's/^/said: /' said
