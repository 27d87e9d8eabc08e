#!/bin/bash
# Copies the same data to each stack: stock, under both holds and, if its name ends in +, under the
# kernel hold alone. Checks every paced copy as it lies on the disk. raid1 needs a second disk.
# With ++, that hold is firm from the first window, and the writer keeps to about 20 MiB/s. It runs
# free between windows, so what a writer at full speed gets in depends on the speed of emulation.
# Usage: stacks.sh MIB STACK[+|++]...
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh

make_source "$1"
shift

# Copies the start of the source, and the rest once the disk stirs. Emulation makes unstall slow to
# find a writer without the shim, and what is tested here is whether it can then hold it.
copy_when_seen() {
    local before
    before=$(sectors_written vda)
    exec </tmp/source >/mnt/disk/copy
    dd bs=64K count=48 status=none
    while (($(sectors_written vda) < before + 256)); do sleep 0.05; done
    [[ $1 == steady ]] || exec dd bs=64K status=none
    exec python3 -IS -c 'import posix, time
while posix.write(1, posix.read(0, 65536)): time.sleep(0.003)'
}
export -f copy_when_seen sectors_written

copy=(cp /tmp/source /mnt/disk/copy)
declare -A ways=(
    [sendfile]="python3 -IS -c 'import posix; posix.sendfile(1, 0, 0, 1 << 30)' </tmp/source"
    [stdio]="head -c 1G /tmp/source"
)
run=(unstall run --report /tmp/report.json)
for argument; do
    stack=${argument%%+*}
    build_stack "$stack"
    peak_backlog "${stack}_stock" "${copy[@]}"
    rm /mnt/disk/copy
    sync
    paced "${stack}_both" vda "${run[@]}" -- "${copy[@]}"
    is_on_disk /mnt/disk/copy
    # No kernel hold works here, so it is all up to the shim.
    if [[ $stack == @(vfat|exfat|f2fs) ]]; then
        for way in sendfile stdio; do
            rm /mnt/disk/copy
            sync
            paced "${stack}_$way" vda "${run[@]}" -- bash -c "exec >/mnt/disk/copy; ${ways[$way]}"
            is_on_disk /mnt/disk/copy
        done
    fi
    if [[ $argument == *+ ]]; then
        rm /mnt/disk/copy
        sync
        # On one processor, a busy host cannot stop the pacer and leave the writer running.
        how=(--) pace=full
        [[ $argument != *++ ]] || how=(--backlog 100ms -- chrt --idle 0) pace=steady
        paced "${stack}_kernel" vda taskset -c 0 "${run[@]}" --no-shim "${how[@]}" \
            bash -c "copy_when_seen $pace"
        is_on_disk /mnt/disk/copy
    fi
    remove_stack "$stack"
done
