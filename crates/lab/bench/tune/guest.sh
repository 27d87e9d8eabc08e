#!/bin/bash
# The guest's half of run.sh. Usage: guest.sh CASE ARM...
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
export LC_ALL=C
readonly DIR=/mnt/disk

# measure copy|bursts: runs that load and a closing sync beside a neighbour, and prints the cells.
# The neighbour appends 4 KiB and syncs it every 50 ms. A wait counts from when the commit was due.
measure() {
    perl - "$1" $DIR <<'PERL'
use strict;
use IO::Handle;
use List::Util qw(max sum);
use Time::HiRes qw(time sleep);

my ($load, $dir) = @ARGV;
my ($MIB, $block, $stop) = (1 << 20, 'x' x 65536, 0);
$SIG{TERM} = sub { $stop = 1 };

sub slurp { open my $file, '<', $_[0] or return ''; local $/; <$file> }
sub create { open my $file, '>', "$dir/$_[0]" or die "$_[0]: $!"; $file }
sub until_time { my $left = $_[0] - time; sleep $left if $left > 0 }
sub put { syswrite($_[0], $_[1]) == length $_[1] or die "write: $!" }

# Runs a function in a process of its own. `results` waits for the numbers that it returns.
sub spawn {
    my $pid = open(my $pipe, '-|') // die "fork: $!";
    if (!$pid) { print join ' ', $_[0]->(); exit }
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
};

my %loads = (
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
my @writers = map { spawn $loads{$load}{run} } 1 .. $loads{$load}{writers};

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

printf '%.2f | %.2f | %.0f | %.0f | %.0f |', $loads{$load}{mib} / ($synced - $start),
    $synced - $written, 1000 * $p99, $peak, 1000 * sum(@times) / @times;
printf ' %.1f |', $blocked if @writers > 1;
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

case $1 in
freeze)
    modprobe raid1
    mdadm --create /dev/md0 --quiet --run --assume-clean --level 1 --raid-devices 2 \
        --metadata 1.2 --bitmap none /dev/vda /dev/vdb
    device=md0 load=copy
    ;;
blocked) device=vda load=bursts ;;
profiles) device=vda load=copy ;;
esac
shift
fresh_fs ext4 "/dev/$device" $DIR
# The kernel takes a new disk for a fast one, and needs some seconds of writing to learn better.
dd if=/dev/zero of=$DIR/warm-up bs=64K count=512 conv=fsync status=none

for arm; do
    limits=${arm%+*} label=${arm%+*} tune=()
    rm -f $DIR/[!l]* $DIR/log
    sync
    set_limit dirty "${limits%/*}"
    set_limit dirty_background "${limits#*/}"
    if [[ $arm == *+* ]]; then
        tune=(tune)
        # Without a strict cap for one device, only the host-wide limits are left.
        if [[ $arm == *+host || ! -e /sys/block/$device/bdi/strict_limit ]]; then tune+=(--host); fi
        unstall "${tune[@]}" $DIR --apply --yes
        label+=", then \`${tune[*]}\`"
    fi
    cells=$(measure "$load")
    echo "row | $label | $cells"
    if ((${#tune[@]})); then unstall undo --yes >/dev/null; fi
done
