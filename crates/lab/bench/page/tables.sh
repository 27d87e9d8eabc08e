#!/bin/bash
# Measures one table of the manual, and prints it. Each is a function `table_NAME`.
#   BUILD=$PWD/target/release crates/lab/bench/page/tables.sh NAME
# shellcheck disable=SC2016 # Backquotes are Markdown.
set -euo pipefail
shopt -s inherit_errexit
bench=$(dirname "$(realpath "$0")")/..
# shellcheck source=crates/lab/bench/page/markdown.sh
. "$bench/page/markdown.sh"
export UNSTALL_BIN=${BUILD:?name the folder of a release build}/unstall
PATH=$BUILD:$PATH:/usr/sbin:/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
readonly TOTAL='Total, × stock' RUNS=${RUNS:-3}
export RUNS

# in_turn ARM...: prints the arms $RUNS times over, so that a slow spell falls on all of them.
in_turn() {
    local run
    for ((run = 0; run < RUNS; run++)); do printf '%s\n' "$@"; done
}

# beside_stock ARM OPTION...: a row for each disk and job.
beside_stock() { lab peers --summary --idle 0s --runs "$RUNS" --arm "stock,$1" "${@:2}"; }

# gains REMEDY COLUMN...
gains() { pick "${@:2}" "$TOTAL" 'p99, stock=Commit p99, stock' "p99=Commit p99, $1"; }

# in_guest KERNEL CASE ARM...: one guest at a time, as two would take the processor from each other.
in_guest() {
    in_turn "${@:3}" | KERNELS=$1 xargs "$bench/tune/run.sh" "$BUILD" "$2" | medians 2 |
        relative 'Total s' stock "$TOTAL" |
        pick Linux Limits=Remedy "$TOTAL" 'Tail s=Closing sync, s' 'Commit p99 ms=Commit p99, ms'
}

## performance.md

table_remedies() {
    lab peers --disk flat --job dd --size 240M --runs "$RUNS" |
        pick Arm=Remedy Total 'Tail=Closing sync' 'As work=Backlog' 'p99=Commit p99'
}

table_kernel_controls() {
    in_guest 6.12 kernel stock io.max@100 iocost@100 bfq kyber guard |
        pick Remedy "$TOTAL" 'Commit p99, ms' | reword 'guard=`unstall guard`'
}

table_own_disk() {
    lab peers --disk own --job cp --size 6G --arm stock,unstall --runs "$RUNS" |
        pick Arm=Remedy Total 'Tail=Closing sync' 'commit p50=Commit p50' p90 p99 "CPU=unstall's CPU"
}

table_misses() {
    {
        {
            beside_stock unstall --disk seeking --job rewrite --size 1000M
            beside_stock unstall --disk flat --job temporary,pgbench --size 200M
            beside_stock unstall --disk seeking --job tar --size 246M
        } | merge | label Under run
        {
            beside_stock guard --disk flat --job rewrite --size 1000M
            beside_stock guard --disk hard --job dd --size 480M
            beside_stock guard --disk cloud --job dd --size 750M
            beside_stock guard --disk flat --job restic --size 246M
        } | merge | label Under guard
    } | merge | gains paced Under Job Disk Size
}

table_machine() {
    printf '| Linux | Cores | Memory | Dirty data expires after |\n|---|---:|---:|---:|\n'
    printf '| %s | %s | %s GiB | %s s |\n' "$(uname -r | cut -d. -f1,2)" "$(nproc)" \
        "$(awk '/^MemTotal/ { printf "%.0f", $2 / 2 ^ 20 }' /proc/meminfo)" \
        $(($(</proc/sys/vm/dirty_expire_centisecs) / 100))
}

## run.md

table_disks() {
    {
        beside_stock unstall --job cp --disk flat,cached --size 200M
        beside_stock unstall --job cp --disk seeking,hard --size 480M
        beside_stock unstall --job cp --disk cloud --size 750M
        beside_stock unstall --job cp --disk burst --size 400M
        beside_stock unstall --job cp --disk fast
        beside_stock unstall --job cp --disk flat --fs xfs,btrfs,overlay --size 160M
    } | merge | gains run Disk Size Backlog "CPU=unstall's CPU"
}

table_jobs() {
    # Tiny files are merged only while the machine has little other backlog.
    sync
    {
        beside_stock unstall --disk flat --size 160M \
            --job tar,rsync,go,rclone,eight,cat,cp-within,dd-4m,mmap,io-uring
        beside_stock unstall --disk flat --job random --size 120M
        beside_stock unstall --disk quota --job tiny-files --size 600M
    } | merge | gains run Job Disk Size
}

table_raw() {
    lab disk flat --fs raw -- "$bench/raw.sh" "$UNSTALL_BIN" 200 | reword Arm=Remedy 'unstall=`unstall run`'
}

table_latency() {
    beside_stock unstall --disk flat --job cp --size 200M --unstall-args "--latency 3ms" | gains run
}

table_overhead() { lab peers --overhead | tables; }

## guard.md

table_guard() {
    {
        beside_stock guard --disk flat --job cp,sendfile,go,rclone,tar --size 200M
        beside_stock guard --disk flat --fs xfs,btrfs --job dd --size 200M
        beside_stock guard --disk cached --job dd --size 200M
    } | merge | gains guard Job Disk
}

table_guard_cases() {
    local kernel
    for kernel in 6.1 6.12; do
        in_guest $kernel mirror stock guard | label Case "one \`dd\`, md RAID 1"
        in_guest $kernel pool stock guard | label Case "eight \`dd\`, XFS"
    done | merge
}

table_other_disk() {
    printf '| Remedy | p99 of a write, in three runs |\n|---|---:|\n'
    for _ in 1 2 3; do
        lab guest --kernel 6.12 --memory 512M --disk 1G@4M --disk 256M@100M "$bench/guard/other-disk.sh"
    done | sed -n 's/_p99_ms=/ /p' | sort -k1,1r -k2n |
        awk 'NR % 3 == 1 { least = $2 } NR % 3 == 0 { print "| " $1 " | " least " to " $2 " ms |" }'
}

# harm JOB DISK...
harm() { in_turn stock guard | xargs lab disk "${@:2}" -- "$bench/guard/harm.sh" "$UNSTALL_BIN" "$1"; }

table_guard_harm() {
    {
        harm postgres flat
        harm build flat
        harm reads flat
        harm copy fast --size 6400M --preallocate
    } | merge | medians 2 | relative Speed stock 'Of stock' % | reword Arm=Remedy
}

table_guard_cost() {
    in_turn "$UNSTALL_BIN" | xargs -d '\n' -n 1 lab disk flat -- "$bench/guard/cost.sh" |
        merge | medians 1
}

table_desktop() { "$bench/guard/desktop.sh" 36 "$RUNS"; }

## tune.md

table_tune_price() { lab disk flat -- "$bench/tune/price.sh" "$UNSTALL_BIN"; }

# limits CASE [COLUMN...]
limits() {
    "$bench/tune/run.sh" "$BUILD" "$1" | sed -E 's#\| ([0-9]+)/([0-9]+)#| \1% and \2%#; s#\| ([0-9]+)M/([0-9]+)M#| \1 and \2 MiB#' |
        pick Linux Limits MiB/s 'Tail s=Closing sync, s' 'Commit p99 ms=Commit p99, ms' "${@:2}"
}

table_freeze() { limits freeze; }

table_blocked() { limits blocked 'Writers blocked, mean'; }

table_profiles() { limits profiles; }

table_smb() { lab guest --kernel 6.12 "$bench/smb.sh" | tables | reword Way=Remedy Stock=stock; }

## postgres.md

table_share() {
    in_turn apart stock run half guard | xargs lab disk flat -- "$bench/share.sh" "$UNSTALL_BIN" 200 |
        medians 1 | relative Transactions/s 'each by itself' 'Database keeps' % |
        relative 'Copy, MiB/s' 'each by itself' 'Copy keeps' % |
        pick Beside=Case Transactions/s 'Database keeps' 'Copy, MiB/s' 'Copy keeps' |
        reword 'unstall run=a copy under run' 'unstall run --share 50%=a copy under run --share 50%'
}

table_database() {
    local run=(lab disk flat --size 8G -- "$bench/checkpoint.sh" "$UNSTALL_BIN")
    "${run[@]}" >"$work/stock"
    {
        label Settings defaults <"$work/stock"
        "${run[@]}" "$work/stock" | label Settings 'advice followed'
    } | merge
}

checkpoint() {
    in_turn stock guard | xargs lab disk flat -- "$bench/guard/checkpoint.sh" "$UNSTALL_BIN" |
        medians 1 | reword Arm=Remedy
}

table_guard_checkpoint() {
    {
        RATE=200 DURATION=20 checkpoint | label Load '200 a second, for 20 s'
        checkpoint | label Load 'flat out, for 7 s'
    } | merge
}

## nfs.md

# nfs KERNEL VERSION WAY...
nfs() {
    lab guest --kernel "$1" --disk 1G@8M "$bench/nfs.sh" 80 "$2" 5ms 100mbit "${@:3}" |
        grep -v '^| local ' | label Client "Linux $1, NFSv$2"
}

table_nfs() {
    local ways
    mapfile -t ways < <(in_turn stock run library guard)
    {
        nfs 6.12 3 "${ways[@]}" no_shim
        nfs 6.1 4.2 stock run
    } | merge | medians 2 |
        pick Client Way=Remedy 'Of local=Speed, of a local copy' 'Backlog, s' 'Longest pause, s' |
        reword 'run=`unstall run`' 'no_shim=`unstall run --no-shim`' 'library=the writer library' \
            'guard=`unstall guard` on the server'
}

table_captures() {
    local way public=nfstrace-eth-ipv4-tcp-nfsv3.pcap
    bzcat "${UNSTALL_CORPUS:?name the folder of public samples}/pcap/$public.bz2" >"$work/$public"
    for way in synced stock; do
        lab guest --kernel 6.12 --disk 1G@8M "$bench/capture/guest.sh" $way |
            base64 -d | zstd -d >"$work/$way.pcap"
    done
    "$bench/capture.sh" "$UNSTALL_BIN" "$work"/{synced.pcap,stock.pcap,"$public"} |
        pick Capture Size Calls unstall tshark | reword 'synced.pcap=a client that syncs every 8 MiB' \
        'stock.pcap=a client that does not' "$public=nfstrace's public sample"
}

## compatibility.md

table_stacks() {
    local kernel
    for kernel in 6.1 6.12; do
        lab guest --kernel $kernel --disk 512M@4M --disk 512M@4M "$bench/../tests/guest/stacks.sh" 20 \
            ext4+ vfat+ exfat+ f2fs+ raid1+ dm+ | awk -F '[_=]' '
            BEGIN { print "| File system | Stock | `run` | `run --no-shim` |\n|---|---:|---:|---:|" }
            NF == 3 { mib[$2] = $3 / 1048576 }
            NF == 3 && $2 == "kernel" {
                printf "| %s | %.0f | %.0f | %.0f |\n", $1, mib["stock"], mib["both"], mib["kernel"]
            }' | label Linux $kernel
    done | merge | reword exfat=exFAT 'raid1=ext4 on md RAID 1' 'dm=ext4 on device mapper'
}

## containers.md

table_containerd() {
    lab disk cloud --size 8G -- "$bench/guard/containerd.sh" "$UNSTALL_BIN" "$RUNS" >"$work/both"
    sed '/^$/q' "$work/both" | medians 1 |
        pick 'etcd beside' 'fsync p99, ms' 'Slowest fsync, ms' '"slow fdatasync" lines' 'Put p99, ms' \
            'Job, s=Unpack, s' 'With sync, s=With its sync, s'
    echo
    sed '1,/^$/d' "$work/both" | medians 1
}

# Nothing here is timed, so both guests run at once.
table_memory_limit() {
    local kernel run guest guests=()
    for kernel in 6.1 6.12; do
        for ((run = 0; run < RUNS; run++)); do
            lab guest --kernel $kernel --memory 2G --disk 512M@8M --disk 512M@8M \
                "$bench/../tests/guest/confined.sh" 64 stock guard run
        done >"$work/$kernel" &
        guests+=($!)
    done
    for guest in "${guests[@]}"; do wait "$guest"; done
    for kernel in 6.1 6.12; do
        awk -F '[_=]' -v runs="$RUNS" '
            BEGIN { print "| To | Remedy | Backlog, MiB | Killed |\n|---|---|---:|---:|" }
            !/^[a-z_]+=[0-9]+$/ { next }
            NF == 3 { peak[++rows] = $3 / 1048576; row[rows] = $2 " | " $1 }
            $3 == "kills" { kills[row[rows]] += $4 > 0 }
            END {
                for (n = 1; n <= rows; n++)
                    printf "| %s | %.0f | %d of %d |\n", row[n], peak[n], kills[row[n]], runs
            }' "$work/$kernel" | medians 2 | label Linux $kernel
    done | merge | reword nfs=NFS
}

## record.md and watch.md

table_recorders() { "$bench/record.sh" cost "$BUILD" --no-trace | tables; }

table_gaps() {
    lab disk flat --speed 5M --cap 32M -- "$bench/record.sh" stall "$BUILD" --no-trace
}

table_sampler() { "$BUILD/examples/sampler" cost; }

table_prediction() { "$BUILD/examples/sampler" drain; }

## explain.md

table_logs() { "$bench/explain.sh" "$UNSTALL_BIN"; }

table_week() {
    "$BUILD/examples/week" "$work/week" >&2
    command time -f '%e %M' -o "$work/used" unstall explain "$work/week" --html "$work/page" >&2
    printf '| Input | Time | Peak resident | Page |\n|---|---:|---:|---:|\n'
    awk -v bytes="$(stat -c %s "$work/page")" '{
        printf "| a week of 1 s samples | %.1f s | %d MiB | %d kB |\n", $1, $2 / 1024, bytes / 1000
    }' "$work/used"
}

# A quiet machine, with a burst and a lull on its twentieth day.
table_month() {
    awk 'BEGIN {
        print " r  b swpd free buff cache si so bi bo in cs us sy id wa st"
        for (s = 0; s < 31 * 86400; s++) {
            at = s - 20 * 86400
            wait = at >= 0 && at < 40 ? 50 : 0
            out = wait ? (at < 10 || at >= 30) * 65000 : int(rand() * 300)
            printf " 1 %d 0 45000 5400 780000 0 0 4 %d %d 600 1 3 %d %d 0\n", wait / 10, out, 900 + s % 200, 96 - wait, wait
        }
    }' >"$work/month"
    command time -f '%e %M' -o "$work/used" unstall explain "$work/month" --html "$work/page" >"$work/said"
    grep -q 'then a lull of 20' "$work/said"
    printf '| Input | Time | Peak resident |\n|---|---:|---:|\n'
    awk '{ printf "| 31 days of vmstat, a row a second | %.1f s | %d MiB |\n", $1, $2 / 1024 }' "$work/used"
}

table_verdicts() {
    "$bench/scenes/capture.sh" "$BUILD" "$work"
    "$bench/scenes/score.sh" "$BUILD" "$work" | sed -n '/^| Input /,$p'
}

## library.md

table_writer() {
    local disk
    for disk in flat seeking; do lab writer --disk $disk --runs "$RUNS" | label Disk $disk; done |
        merge | pick Disk 'Arm=Way of writing' 'Of the best=Speed, of the fastest' 'Commit p99' |
        reword 'plain=plain writes' 'loop=a `sync_file_range` loop' 'direct=`O_DIRECT`' \
            'writer=`Writer`' 'commit=`Writer`, committing each second' 'pacer=`Pacer`'
}

## cache.md and serve.md

table_flash() { "$BUILD/examples/cases" flash | tables; }

table_checkpoints() { env RUNS=1 "$BUILD/examples/cases" checkpoint | tables; }

table_backup() { "$BUILD/examples/cases" backup | tables; }

table_serve() { lab disk flat -- "$bench/serve.sh" "$UNSTALL_BIN"; }

## testing.md

table_controller() { lab simulate | pick Disk Total 'p99=Commit p99'; }

"table_${1:?name a table}"
