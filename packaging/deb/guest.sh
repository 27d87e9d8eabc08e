#!/bin/bash
# In the guest, for packaging/check: the life of the .deb under systemd, and the tarball's binary
# in a root folder that holds nothing else.
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh
unit=unstall-guard.service

settings() {
    grep -H '' /proc/sys/vm/dirty_* /sys/block/vda/bdi/{max_ratio_fine,strict_limit} \
        /sys/block/vda/queue/{scheduler,nr_requests,max_sectors_kb,wbt_lat_usec}
    find /etc/sysctl.d /etc/udev/rules.d -type f
}
inside() { nsenter --target "$manager" --pid --mount "$@"; }
property() { inside systemctl show --value --property "$1" $unit; }
# The guest's package database is empty, so it does not know of its C library.
package() { inside dpkg --force-depends --no-triggers "$@"; }

# paces UNSTALL
paces() {
    "$1" run --report /tmp/report.json -- \
        sh -c 'grep -q unstall-shim /proc/self/maps && dd if=/dev/zero of=/mnt/file bs=1M count=6'
    grep -q '"name": *"vda"' /tmp/report.json || fail "$1 paced nothing: $(</tmp/report.json)"
    rm /mnt/file
}

mkdir -p /tmp/{upper,work,bare/proc} /var/lib/dpkg /var/log /etc/{sysctl.d,udev/rules.d} \
    /etc/systemd/system /run/{units,none}
touch /var/lib/dpkg/status
mount -t overlay -o lowerdir=/usr,upperdir=/tmp/upper,workdir=/tmp/work overlay /usr
# A host that is a container forbids packages to restart services. This changes the overlay only.
rm -f /usr/sbin/policy-rc.d
# A unit folder that holds the package's unit alone.
rm /lib/systemd
mkdir -p /lib/systemd/system
for entry in /usr/lib/systemd/*; do
    [[ $entry == */system ]] || echo "$entry"
done | xargs ln -st /lib/systemd
fresh_fs ext4 /dev/vda /mnt

tar -C /tmp/bare --strip-components 2 --wildcards -xf /build/*.tar.gz '*/bin/unstall'
paces /tmp/bare/unstall
mount -t proc proc /tmp/bare/proc
chroot /tmp/bare /unstall run -- /unstall --version

# Otherwise systemd mounts a /run of its own.
mount --bind /run /run
printf '[Unit]\nDefaultDependencies=no\n' | tee /run/units/{sysinit,basic,multi-user}.target >/dev/null
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
container=lab SYSTEMD_UNIT_PATH=/run/units:/etc/systemd/system:/lib/systemd/system \
    SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none \
    unshare --pid --fork --mount-proc \
    /usr/lib/systemd/systemd --system --unit=basic.target --log-target=null &>/dev/null &
until [[ -S /run/systemd/private ]]; do sleep 0.3; done
manager=$(</proc/$!/task/$!/children)
manager=${manager% }

stock=$(settings)
package --install /build/*.deb | tee /tmp/said
grep -q 'systemctl enable --now unstall-guard' /tmp/said
[[ $(property UnitFileState) == disabled && $(property ActiveState) == inactive ]] ||
    fail "installing enabled or started the unit"
[[ $(settings) == "$stock" ]] || fail "installing changed a setting"
paces /usr/bin/unstall

unstall tune /mnt --host --persist --speed 8M --apply --yes >/dev/null
[[ $(settings) == *99-unstall.conf* ]] || fail "tune persisted nothing"
inside systemctl enable --now $unit
before=$(property MainPID)
package --install /build/*.deb
[[ $(property ActiveState) == active && $(property MainPID) != "$before" ]] ||
    fail "an upgrade did not restart the guard"
[[ $(settings) == *99-unstall.conf* ]] || fail "an upgrade undid the tuning"

package --remove unstall
[[ $(property ActiveState) == inactive ]] || fail "the guard still runs"
diff <(echo "$stock") <(settings) || fail "removal left settings changed"
package --purge unstall
for path in /usr/bin/unstall /etc/unstall /var/lib/unstall /etc/systemd/system/*.wants/"$unit"; do
    [[ ! -e $path && ! -L $path ]] || fail "$path is left"
done
