#!/bin/bash
# Every command with a closed pipe, a full disk, a read-only disk, no permissions, no /proc and a
# device that vanishes. Each must end with the right status and name the cause, and no setting may
# stay changed. Without names, it runs every hardship.
#   lab guest --kernel 6.12 --timeout 15m --disk 512M@8M --disk 16M@1G crates/lab/bench/hardship.sh [HARDSHIP...]
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
export LC_ALL=C
cases=0 faults=0 via=()

fault() {
    echo "FAULT in $hardship: $*"
    faults=$((faults + 1))
}

# judge STATUS PATTERN GOT WHAT: of a command that has ended, and left its output in /tmp/said.
judge() {
    cases=$((cases + 1))
    if (($3 != $1)) || grep -q panicked /tmp/said || ! [[ $(</tmp/said) =~ $2 ]]; then
        fault "$4: wanted $1 and /$2/, got $3:"$'\n'"$(tail -n 6 /tmp/said)"
    fi
}

# expect STATUS PATTERN ARGUMENT...: runs unstall through the command in $via.
expect() {
    local status=0
    timeout -s KILL 90 "${via[@]}" unstall "${@:3}" &>/tmp/said || status=$?
    judge "$1" "$2" $status "${*:3}"
}

# start ARGUMENT... and finish STATUS PATTERN [SIGNAL]: the same in two steps.
start() {
    : >/tmp/said
    timeout --foreground -s KILL 90 "${via[@]}" unstall "$@" &>/tmp/said &
    job=$! started=$*
}

finish() {
    local status=0
    [[ -z ${3:-} ]] || kill "-$3" "$job" 2>/dev/null || true
    wait "$job" || status=$?
    judge "$1" "$2" $status "$started"
}

eventually() {
    local end=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < end)) || { fault "never true: $*" && return; }
        sleep 0.2
    done
}

has_said() { grep -q "$1" /tmp/said; }
settings() {
    grep -sH '' /proc/sys/vm/dirty_* /sys/block/vda/bdi/{max_ratio,strict_limit} \
        /sys/block/vda/queue/{scheduler,nr_requests,max_sectors_kb,wbt_lat_usec}
}

apply=(--speed 8M --apply --yes)
quick=(--size 1M --idle 100ms --neighbours commit)
brief=(--no-trace --interval 100ms --duration 300ms)

# The commands that print a result. With stdout broken, each must end as $1, saying $2.
printing() {
    expect "$@" check
    expect "$@" check --json
    expect "$@" explain pg.log
    expect "$@" explain pg.log --csv -
    expect "$@" explain pg.log --html -
    expect "$@" watch --no-trace --interval 100ms
    expect "$@" watch --replay whole.rec --json
    expect "$@" tune /mnt/disk --speed 8M
    expect "$@" undo --yes
    expect "$@" drain /mnt/disk --json
    expect "$@" bench /mnt/disk "${quick[@]}"
}

closed_pipe() {
    mkfifo pipe
    via=(sh -c 'exec "$@" 3<>pipe >pipe 3<&-' -)
    printing 0 ''
    expect 1 'nothing was changed' tune /mnt/disk "${apply[@]}"
    expect 141 '' run -- yes
    via=(sh -c 'exec "$@" 3<>pipe 2>pipe 3<&-' -)
    expect 1 '' explain missing
    expect 0 '' record -o pipe.rec "${brief[@]}"
    start serve image --socket pipe.socket --cache 4M
    eventually test -S pipe.socket
    finish 0 '' TERM
    start guard --only /mnt/disk --state-dir /tmp/state
    eventually test -s /tmp/state/flight.rec
    finish 0 '' TERM
}

# unwritable DIR PATTERN: the commands that keep something in DIR say why they cannot.
unwritable() {
    expect 1 "$2" explain pg.log --html "$1/old.html"
    [[ $(<"$1/old.html") == old ]] || fault "the old page is lost"
    expect 1 "$2" explain pg.log --csv "$1/new.csv"
    expect 1 "$2" record -o "$1/new.rec" "${brief[@]}"
    expect 1 "$2" run -- cp image "$1/copy"
    expect 1 "$2" tune /mnt/disk "${apply[@]}" --state-dir "$1/state"
    ! compgen -G "$1/.unstall*" || fault "a draft is left"
}

small_disk() {
    mkdir -p "$1"
    mkfs.ext4 -qF -m 0 -O ^has_journal /dev/vdb
    mount -i -t ext4 /dev/vdb "$1"
    mkdir "$1/state"
    echo old >"$1/old.html"
    truncate -s 4M "$1/image"
}

full_disk() {
    via=(sh -c 'exec "$@" >/dev/full' -)
    printing 1 'No space left'
    via=()
    small_disk /mnt/full
    expect 0 applied tune /mnt/disk "${apply[@]}" --state-dir /mnt/full/state
    fill() {
        cat /dev/zero >>/mnt/full/filler || sync
        while printf %1024s "" >>/mnt/full/rest; do sync; done
    } 2>/dev/null
    fill
    expect 0 restored undo --yes --state-dir /mnt/full/state
    fill
    unwritable /mnt/full 'No space left'
    expect 0 'cannot write the report: No space left' run --report /mnt/full/report -- true
    expect 1 'free space' bench /mnt/full "${quick[@]}"
    expect 1 'free space|No space left' tune /mnt/full
    expect 0 '' drain /mnt/full
    start guard --only /mnt/disk --state-dir /mnt/full/state
    eventually has_said 'No space left'
    finish 0 'No space left' TERM
    start serve /mnt/full/image --socket full.socket --cache 4M
    eventually test -S full.socket
    ! nbdcopy --flush image 'nbd+unix://?socket=full.socket' 2>/dev/null || fault "a flush succeeded"
    finish 1 'was lost.*No space left' TERM
    umount /mnt/full
}

read_only_disk() {
    small_disk /mnt/ro
    expect 0 applied tune /mnt/disk "${apply[@]}" --state-dir /mnt/ro/state
    mount -o remount,ro /mnt/ro
    expect 1 Read-only undo --yes --state-dir /mnt/ro/state
    mount -o remount,rw /mnt/ro
    expect 0 restored undo --yes --state-dir /mnt/ro/state
    mount -o remount,ro /mnt/ro
    unwritable /mnt/ro Read-only
    expect 1 Read-only run --report /mnt/ro/report -- true
    expect 1 Read-only bench /mnt/ro "${quick[@]}"
    expect 1 '[Rr]ead-only' tune /mnt/ro
    expect 1 Read-only guard --only /mnt/disk --state-dir /mnt/ro/state
    expect 1 Read-only serve /mnt/ro/image --socket ro.socket
    expect 1 Read-only serve image --socket /mnt/ro/socket --cache 4M
    expect 0 '' drain /mnt/ro
    umount /mnt/ro
    # As in a container.
    via=(unshare --mount sh -c 'mount -o remount,bind,ro /sys && exec "$@"' -)
    expect 1 Read-only tune /mnt/disk "${apply[@]}"
}

no_permissions() {
    mkdir -p /mnt/disk/theirs/state /mnt/disk/closed
    chmod 700 /mnt/disk/closed
    echo old >/mnt/disk/theirs/old.html
    expect 0 applied tune /mnt/disk "${apply[@]}"
    via=(setpriv --reuid 1000 --regid 1000 --clear-groups)
    expect 1 'root|sudo' undo --yes
    unstall undo --yes >/dev/null
    unwritable /mnt/disk/theirs 'Permission denied|root|sudo'
    expect 1 'root|sudo' tune /mnt/disk "${apply[@]}" --state-dir /tmp/mine
    expect 1 'Permission denied' explain whole.rec
    expect 1 'Permission denied' watch --replay whole.rec
    expect 1 'Permission denied' bench /mnt/disk/theirs "${quick[@]}"
    expect 1 'Permission denied' drain /mnt/disk/closed/file
    expect 1 'Permission denied' serve image --socket mine.socket
    expect 1 'takes root' guard --only /mnt/disk
    expect 1 'belongs to someone else' run --pid 1
    expect 126 'Permission denied' run -- ./pg.log
    expect 0 vda check
    expect 0 vda watch --json --interval 100ms --count 1
    expect 0 recorded record -o mine.rec "${brief[@]}"
}

no_proc() {
    via=(unshare --mount sh -c 'umount -l /proc && exec "$@"' -)
    expect 0 '' run -- cp image /mnt/disk/copy
    cmp image /mnt/disk/copy || fault "the copy differs"
    expect 7 '' run -- sh -c 'exit 7'
    expect 7 '' record --no-trace -o wrapped.rec -- sh -c 'exit 7'
    expect 0 '' explain pg.log --html page.html
    expect 0 '' watch --replay whole.rec
    expect 1 /proc run --pid 1
    expect 1 /proc check
    expect 1 /proc watch --no-trace --interval 100ms --count 2
    expect 1 /proc record -o blind.rec "${brief[@]}"
    expect 1 /proc drain /mnt/disk
    expect 1 /proc bench /mnt/disk "${quick[@]}"
    expect 1 /proc tune /mnt/disk "${apply[@]}"
    mkdir -p /var/lib/unstall
    expect 1 /proc undo --yes
    expect 1 /proc guard --only /mnt/disk
    start serve image --socket blind.socket --cache 4M
    eventually test -S blind.socket
    finish 0 'has everything' TERM
}

vanishing_device() {
    local driver=/sys/bus/pseudo/drivers/scsi_debug disk
    modprobe sd_mod
    modprobe scsi_debug dev_size_mb=192 max_queue=1 lbpu=1 add_host=0
    plug() {
        echo 0 >$driver/ndelay
        echo 1 >$driver/add_host
        eventually compgen -G '/dev/sd?' >/dev/null
        disk=$(cd /sys/block && echo sd*)
        [[ ${1:-} == raw ]] || fresh_fs ext4 "/dev/$disk" /mnt/stick
    }
    slow_down() {
        echo 64 >"/sys/block/$disk/queue/max_sectors_kb"
        echo 100000000 >$driver/ndelay
    }
    pull() {
        echo offline >"/sys/block/$disk/device/state"
        echo 1 >"/sys/block/$disk/device/delete"
    }
    tidy() {
        ! mountpoint -q /mnt/stick || umount /mnt/stick || fault "the stick is still in use"
        echo -1 >$driver/add_host
    }

    plug && slow_down
    start run -- sh -c 'cp image /mnt/stick/copy; true'
    eventually grep -qv " 0$" "/sys/block/$disk/inflight" && pull
    finish 125 'Input/output|Read-only|No such device'
    tidy

    plug && slow_down
    cp image /mnt/stick/copy
    start drain /mnt/stick
    eventually grep -qv " 0$" "/sys/block/$disk/inflight" && pull
    finish 1 'Input/output|Read-only|No such device'
    tidy

    plug
    start bench /mnt/stick --size 32M --idle 100ms --neighbours commit
    eventually has_said 'will write' && pull
    finish 1 'Input/output|Read-only|No such device'
    tidy

    plug raw
    start serve "/dev/$disk" --socket stick.socket --cache 4M
    eventually test -S stick.socket && pull
    ! nbdcopy --flush image 'nbd+unix://?socket=stick.socket' 2>/dev/null || fault "a flush succeeded"
    finish 1 'was lost' TERM
    tidy

    plug
    start watch --json --no-trace --interval 300ms --count 10
    eventually has_said "$disk" && pull
    finish 0 vda
    tidy

    plug
    start record -o stick.rec --no-trace --interval 100ms --duration 3s
    eventually has_said recording && pull
    finish 0 recorded
    tidy

    plug
    expect 0 applied tune /mnt/stick "${apply[@]}"
    pull
    expect 0 'removed or replaced' undo --yes
    tidy

    plug
    start guard --only /mnt/stick --state-dir /tmp/stick
    eventually test -s /tmp/stick/flight.rec && pull
    sleep 3
    kill -0 "$job" || fault "guard has ended"
    finish 0 '' TERM
    tidy
}

fresh_fs ext4 /dev/vda /mnt/disk
head -c 4M /dev/urandom >image
echo '2024-03-01 10:00:00 UTC [45] LOG:  checkpoint starting: time' >pg.log
unstall record -o whole.rec "${brief[@]}" 2>/dev/null
stock=$(settings)
(($#)) || set -- closed_pipe full_disk read_only_disk no_permissions no_proc vanishing_device
for hardship; do
    via=()
    "$hardship"
    echo "$hardship: done after $SECONDS s"
    [[ $(settings) == "$stock" ]] || fault "settings are left changed"
done
figure cases $cases
((faults == 0)) || fail "$faults faults"
