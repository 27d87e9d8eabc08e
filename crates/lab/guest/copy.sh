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
