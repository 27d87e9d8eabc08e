# shellcheck shell=bash
# Helpers for guest scripts, which find this file at /lab/lib.sh. Any failed command ends the script.
set -eEuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR

# fail MESSAGE: ends the script.
fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# figure NAME VALUE: reports a number, which the test reads with Outcome::figure.
figure() {
    echo "$1=$2"
}

# eventually CMD...: repeats CMD until it succeeds, and ends the script after $patience_s seconds.
patience_s=90
eventually() {
    local end=$((SECONDS + patience_s))
    until "$@"; do
        ((SECONDS < end)) || fail "never true: $*"
        sleep 0.3
    done
}

# fresh_fs TYPE DEVICE DIR: mounts a new file system that writes nothing in the background.
fresh_fs() {
    # A discarded guest disk reads as zeroes, which spares mkfs from writing them slowly.
    blkdiscard -f "$2" 2>/dev/null
    case $1 in
    ext4) mkfs.ext4 -q -b 4096 -E nodiscard,assume_storage_prezeroed=1 "$2" ;;
    f2fs) "mkfs.$1" -q "$2" >/dev/null ;;
    *) "mkfs.$1" "$2" >/dev/null ;;
    esac
    mkdir -p "$3"
    mount -i -t "$1" "$2" "$3"
}

# peak_backlog NAME CMD...: runs CMD, and reports the most Dirty + Writeback seen, in bytes.
peak_backlog() {
    local name=$1 peak=0 now job tick
    shift
    # A read that times out is a sleep without a new process.
    exec {tick}<> <(:)
    "$@" &
    job=$!
    while kill -0 "$job" 2>/dev/null; do
        read -rt 0.1 -u "$tick" || true
        [[ $(</proc/meminfo) =~ Dirty:\ +([0-9]+).*Writeback:\ +([0-9]+) ]]
        now=$(((BASH_REMATCH[1] + BASH_REMATCH[2]) * 1024))
        peak=$((now > peak ? now : peak))
    done
    exec {tick}<&-
    wait "$job"
    figure "$name" "$peak"
}

# nfs_start: starts the kernel's NFS server on loopback, with nothing exported.
nfs_start() {
    mkdir -p /var/lib/nfs/v4recovery /run/rpcbind /proc/fs/nfsd
    touch /var/lib/nfs/{etab,rmtab} /etc/exports
    echo '127.0.0.1 localhost' >/etc/hosts
    modprobe -a nfsd nfsv3 nfsv4
    mount -i -t nfsd nfsd /proc/fs/nfsd
    # Left alone, the server scales its largest request down to the guest's small memory.
    echo 1048576 >/proc/fs/nfsd/max_block_size
    rpcbind
    rpc.mountd
    rpc.nfsd 8
    echo Y >/proc/fs/nfsd/v4_end_grace
}

# nfs_serve DIR [EXPORT_OPTIONS]: exports DIR, `sync` unless given, and lists it in /etc/exports.
nfs_serve() {
    [[ -e /proc/fs/nfsd/threads ]] || nfs_start
    local id=$(($(wc -l </etc/exports) + 1))
    echo "$1 127.0.0.1(rw,no_root_squash,no_subtree_check,fsid=$id,${2:-sync})" >>/etc/exports
    exportfs -r
}

# nfs_mount DIR MOUNTPOINT [OPTIONS]: mounts an export, as `vers=4.2` unless given.
nfs_mount() {
    mkdir -p "$2"
    mount.nfs "127.0.0.1:$1" "$2" -o "nolock,${3:-vers=4.2}"
}

# nfs_delay TIME: delays every packet by TIME, such as 5ms. A round trip takes twice that.
nfs_delay() {
    nfs_one_way=$1
    nfs_return
}

# nfs_vanish: drops every packet, as when the server loses power.
nfs_vanish() {
    tc qdisc replace dev lo root netem loss 100%
}

# nfs_return: lets packets through again, with the delay that they had.
nfs_return() {
    tc qdisc replace dev lo root netem limit 100000 delay "${nfs_one_way:-0ms}" loss 0%
}

# smb_serve DIR...: starts Samba on loopback, and shares each DIR with guests under its last name.
smb_serve() {
    local folder
    mkdir -p /etc/samba /run/samba /var/{cache,log}/samba /var/lib/samba/private
    echo '127.0.0.1 localhost' >/etc/hosts
    {
        printf '%s\n' '[global]' 'interfaces = 127.0.0.1' 'bind interfaces only = yes' \
            'smb ports = 445' 'disable netbios = yes' 'load printers = no' 'netbios name = lab' \
            'map to guest = bad user' 'guest account = root'
        for folder; do
            mkdir -p "$folder"
            printf '%s\n' "[${folder##*/}]" "path = $folder" 'guest ok = yes' 'read only = no'
        done
    } >/etc/samba/smb.conf
    smbd --daemon
    modprobe -a cifs nls_utf8
    eventually grep -q ' 0100007F:01BD ' /proc/net/tcp
}

# smb_mount SHARE MOUNTPOINT [TYPE]: mounts a share, as `cifs` unless TYPE is `smb3`.
smb_mount() {
    mkdir -p "$2"
    mount -i -t "${3:-cifs}" "//127.0.0.1/$1" "$2" -o ip=127.0.0.1,username=guest,password=,vers=3.1.1
}
