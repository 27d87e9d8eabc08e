#!/bin/bash
# The guest's half of run.sh. Usage: guest.sh CASE ARM...
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
export LC_ALL=C
readonly DIR=/mnt/disk CGROUPS=/sys/fs/cgroup SPEED=$((12 << 20))

# measure LOAD: runs that load and a closing sync beside a neighbour, and prints the cells.
# The neighbour appends 4 KiB and syncs it every 50 ms. A wait counts from when the commit was due.
measure() {
    perl - "$1" $DIR $CGROUPS <<'PERL'
use strict;
use IO::Handle;
use List::Util qw(max sum);
use Time::HiRes qw(time sleep);

my ($load, $dir, $cgroups) = @ARGV;
my ($MIB, $block, $stop) = (1 << 20, 'x' x 65536, 0);
$SIG{TERM} = sub { $stop = 1 };

sub slurp { open my $file, '<', $_[0] or return ''; local $/; <$file> }
sub create { open my $file, '>', "$dir/$_[0]" or die "$_[0]: $!"; $file }
sub until_time { my $left = $_[0] - time; sleep $left if $left > 0 }
sub put { syswrite($_[0], $_[1]) == length $_[1] or die "write: $!" }

# Runs a function in a process of its own, and in the named cgroup if that exists.
# `results` waits for the numbers that it returns.
sub spawn {
    my ($function, $cgroup) = @_;
    my $pid = open(my $pipe, '-|') // die "fork: $!";
    if (!$pid) {
        if ($cgroup && -d "$cgroups/$cgroup") {
            open my $members, '>', "$cgroups/$cgroup/cgroup.procs" or die "$cgroup: $!";
            put $members, $$;
        }
        print join ' ', $function->();
        exit
    }
    { pid => $pid, pipe => $pipe }
}
sub results {
    my $pipe = $_[0]{pipe};
    my @numbers = split ' ', <$pipe>;
    close $pipe or die 'a process failed';
    @numbers
}

my $start = time + 0.5;
my $neighbour = spawn sub {
    my ($log, @waits) = create 'log';
    until ($stop) {
        until_time $start + @waits / 20;
        my $began = time;
        put $log, 'x' x 4096;
        $log->sync or die "fsync: $!";
        # One commit serves all that were due when it began.
        push @waits, time - $start - @waits / 20 while $start + @waits / 20 <= $began;
    }
    push @waits, time - $start - @waits / 20 while $start + @waits / 20 <= time;
    (sort { $a <=> $b } @waits)[0.99 * $#waits]
}, 'neighbour';

# That many `dd` at once, which share 120 MiB. Each returns the time that it took.
sub dd {
    my $writers = shift;
    +{ writers => $writers, mib => 120, run => sub {
        until_time $start;
        my @operands = ("of=$dir/$$", 'count=' . 120 * 16 / $writers);
        system(qw(dd if=/dev/zero bs=64K status=none), @operands) == 0 or die 'dd failed';
        time - $start
    } }
}

my %loads = (
    dd => dd(1),
    eight_dd => dd(8),
    # Returns the longest write.
    copy => { writers => 1, mib => 160, run => sub {
        my ($file, $longest) = (create('copy'), 0);
        until_time $start;
        for (1 .. 160 * 16) { my $began = time; put $file, $block; $longest = max $longest, time - $began }
        $longest
    } },
    # A file of 5 MiB arrives for each writer every 5 s: two thirds of the disk's speed in all.
    # Returns the time that each took.
    bursts => { writers => 8, mib => 8 * 3 * 5, run => sub {
        map {
            until_time $start + 5 * $_;
            my ($began, $file) = (time, create "$$-$_");
            put $file, $block for 1 .. 5 * 16;
            time - $began
        } 0 .. 2
    } },
);
my @writers = map { spawn $loads{$load}{run}, 'job' } 1 .. $loads{$load}{writers};

my $sampler = spawn sub {
    my ($peak, @blocked) = 0;
    until_time $start;
    until ($stop) {
        $peak = max $peak, sum slurp('/proc/meminfo') =~ /^(?:Dirty|Writeback): +(\d+)/mg;
        push @blocked, scalar grep { slurp("/proc/$_->{pid}/stat") =~ /\) D / } @writers;
        sleep 0.2;
    }
    ($peak / 1024, sum(@blocked) / @blocked)
};

my @times = map { results $_ } @writers;
my $written = time;
system('sync', '-f', $dir) == 0 or die 'sync failed';
my $synced = time;
kill TERM => $neighbour->{pid}, $sampler->{pid};
my ($p99, $peak, $blocked) = map { results $_ } $neighbour, $sampler;

printf '%.2f | %.2f | %.2f | %.0f | %.0f |', $synced - $start, $loads{$load}{mib} / ($synced - $start),
    $synced - $written, 1000 * $p99, $peak;
printf ' %.0f |', 1000 * sum(@times) / @times if $load !~ /dd/;
printf ' %.1f |', $blocked if $load eq 'bursts';
PERL
}

# set_limit NAME VALUE: VALUE is in percent, or in MiB if it ends in M.
set_limit() {
    if [[ $2 == *M ]]; then
        echo $((${2%M} << 20)) >"/proc/sys/vm/$1_bytes"
    else
        echo "$2" >"/proc/sys/vm/$1_ratio"
    fi
}

# begin ARM: sets the arm up, and names it in $label and what ends it in $undo.
begin() {
    local number percent=${1#*@} limits=${1%+*} state tune=(tune)
    local scheduler=/sys/block/$device/queue/scheduler
    number=$(<"/sys/block/$device/dev") label=$1 undo=(true)
    case $1 in
    stock) ;;
    guard)
        state=$(mktemp -d)
        unstall guard --state-dir "$state" 2>"$state.log" &
        undo=(stop_guard $! "$state.log")
        eventually grep -qs "$device.*: guarding" "$state.log"
        sleep 1
        ;;
    io.max@*)
        put $CGROUPS/job/io.max "$number wbps=$((SPEED * percent / 100))"
        label="\`io.max\` at $percent%" undo=(put "$CGROUPS/job/io.max" "$number wbps=max")
        ;;
    iocost@*)
        # QEMU limits only the bytes written, so requests are made to cost next to nothing.
        put $CGROUPS/io.cost.model "$number wbps=$SPEED wseqiops=100000 wrandiops=100000"
        put $CGROUPS/io.cost.qos "$number enable=1 ctrl=user rpct=0 wpct=0 min=$percent max=$percent"
        label="iocost at $percent%" undo=(put "$CGROUPS/io.cost.qos" "$number enable=0")
        ;;
    bfq | kyber)
        undo=(put "$scheduler" "$(sed 's/.*\[\(.*\)\].*/\1/' "$scheduler")")
        put "$scheduler" "$1"
        if [[ $1 == bfq ]]; then
            put $CGROUPS/neighbour/io.bfq.weight 1000
            label=BFQ
        fi
        ;;
    */*)
        label=$limits
        set_limit dirty "${limits%/*}"
        set_limit dirty_background "${limits#*/}"
        [[ $1 == *+* ]] || return 0
        # Without a strict cap for one device, only the host-wide limits are left.
        if [[ $1 == *+host || ! -e /sys/block/$device/bdi/strict_limit ]]; then tune+=(--host); fi
        unstall "${tune[@]}" $DIR --apply --yes
        label+=", then \`${tune[*]}\`" undo=(unstall undo --yes)
        ;;
    *) fail "no such arm: $1" ;;
    esac
}

# put FILE TEXT
put() { echo "$2" >"$1"; }

# stop_guard PID LOG: fails if it has died meanwhile.
stop_guard() {
    cat "$2"
    kill "$1"
    wait "$1"
}

mirror() {
    modprobe raid1
    mdadm --create /dev/md0 --quiet --run --assume-clean --level 1 --raid-devices 2 \
        --metadata 1.2 --bitmap none /dev/vda /dev/vdb
    device=md0
}

device=vda fs=ext4
case $1 in
freeze) mirror; load=copy ;;
blocked) load=bursts ;;
profiles) load=copy ;;
mirror) mirror; load='dd' ;;
pool) fs=xfs load=eight_dd ;;
kernel)
    modprobe -a bfq kyber-iosched
    # Write-back is charged to a cgroup only where it has both controllers.
    put $CGROUPS/cgroup.subtree_control '+io +memory'
    mkdir $CGROUPS/{job,neighbour}
    load='dd'
    ;;
esac
shift
fresh_fs $fs "/dev/$device" $DIR
# The kernel takes a new disk for a fast one, and needs some seconds of writing to learn better.
dd if=/dev/zero of=$DIR/warm-up bs=64K count=512 conv=fsync status=none

for arm; do
    rm -f $DIR/[!l]* $DIR/log
    sync
    begin "$arm"
    cells=$(measure "$load")
    echo "row | $label | $cells"
    "${undo[@]}"
done
