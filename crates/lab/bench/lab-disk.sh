# shellcheck shell=bash
# For a script that changes a disk's settings: ends it, unless $LAB_DIR is on a modelled disk.
if [[ ${LAB_DEV:-} != /dev/loop* || $(findmnt -no SOURCE "${LAB_DIR:-}") != "$LAB_DEV" ]]; then
    echo "$0: run this under lab disk" >&2
    exit 2
fi
