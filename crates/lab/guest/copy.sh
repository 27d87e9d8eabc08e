# shellcheck shell=bash
# Helpers for guest scripts that copy data under `unstall run`. They find this file at /lab/copy.sh.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

# make_source MIB: makes /tmp/source, which emulation reads much faster than a disk writes.
make_source() {
    local periods=() count
    # The period is no multiple of any block size, so a block that is lost, repeated or moved shows.
    head -c 1000003 /dev/urandom >/tmp/period
    for ((count = $1 * 11 / 10 + 1; count > 0; count--)); do periods+=(/tmp/period); done
    cat "${periods[@]}" >/tmp/source
    truncate -s "$1M" /tmp/source
}

# is_on_disk PATH: fails unless PATH starts with the source. Reads past the page cache.
is_on_disk() {
    dd if="$1" iflag=nocache count=0 status=none
    cmp -n "$(stat -c %s /tmp/source)" /tmp/source "$1"
}

# sectors_written DISK: prints how many the disk has finished since boot.
sectors_written() {
    local columns
    read -ra columns <"/sys/block/$1/stat"
    echo "${columns[6]}"
}

# paced NAME DISK CMD...: runs CMD, which starts `unstall run --report /tmp/report.json`.
# Reports the peak backlog as NAME, what DISK had taken by the end as NAME_written, and any notes.
paced() {
    local name=$1 disk=$2 before
    shift 2
    before=$(sectors_written "$disk")
    peak_backlog "$name" "$@"
    figure "${name}_written" $((($(sectors_written "$disk") - before) * 512))
    if [[ $(</tmp/report.json) =~ \"note\":\ \"([^\"]*) ]]; then
        echo "$name: ${BASH_REMATCH[1]}"
    fi
}

# build_stack STACK: builds it on /dev/vda, and mounts it. It is raid1, dm or a file system.
build_stack() {
    case $1 in
    raid1)
        modprobe raid1
        mdadm --create /dev/md0 --quiet --run --assume-clean --level 1 --raid-devices 2 \
            --metadata 1.2 /dev/vda /dev/vdb
        fresh_fs ext4 /dev/md0 /mnt/disk
        ;;
    dm)
        modprobe dm-mod
        dmsetup create top --noudevsync --table "0 $(blockdev --getsz /dev/vda) linear /dev/vda 0"
        fresh_fs ext4 /dev/dm-0 /mnt/disk
        ;;
    *) fresh_fs "$1" /dev/vda /mnt/disk ;;
    esac
    sync
}

remove_stack() {
    umount /mnt/disk
    case $1 in
    raid1) mdadm --quiet --stop /dev/md0 ;;
    dm) dmsetup remove --noudevsync top ;;
    esac
}
