#!/bin/bash
# Fills the current, empty folder with what a guest boots: vmlinux, initramfs and modules/.
# Runs on the host, without root. Usage: prepare-kernel.sh METAPACKAGE
# Whatever can be unpacked here is, because the emulated processor is some twenty times slower.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

package=$(LC_ALL=C apt-cache depends "$1" | awk '/Depends: linux-image/ { print $2; exit }') || true
if [[ -z $package ]]; then
    echo "apt knows no $1: the guest needs Debian 12's package lists (apt-get update)" >&2
    exit 1
fi
apt-get download -qq "$package"
mkdir -p unpacked root/{dev,modules}
dpkg -x ./*.deb unpacked
release=${package#linux-image-}

# An uncompressed kernel starts through its PVH entry point. The boot header locates the payload.
image=unpacked/boot/vmlinuz-$release
field() { od -An -tu"$2" -j "$1" -N "$2" "$image"; }
start=$((($(field 497 1) + 1) * 512 + $(field 584 4)))
length=$(($(field 588 4) - 4))
dd if="$image" of=payload bs=1M iflag=skip_bytes,count_bytes skip=$start count=$length status=none
if grep -qx CONFIG_KERNEL_XZ=y "unpacked/boot/config-$release"; then xz -dc; else zstd -dc; fi \
    <payload >vmlinux

tree=unpacked/lib/modules/$release
rm -rf "$tree"/kernel/{sound,drivers/{comedi,gpu,hwmon,iio,infiniband,media,platform,staging}} \
    "$tree"/kernel/drivers/net/{ethernet,wireless}
find "$tree" -name '*.ko.xz' -print0 | xargs -0r -n 100 -P "$(nproc)" xz -d
depmod -b unpacked "$release"

# The initramfs holds just enough to mount the host's folders.
cp "$(command -v busybox)" root/busybox
modprobe -d unpacked -S "$release" -C /dev/null --show-depends -a virtio_pci virtio_blk 9pnet_virtio 9p |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >needed
xargs cp -t root/modules <needed
{
    echo '#!/busybox sh'
    sed 's|.*/|/busybox insmod /modules/|' needed
    echo '/busybox mkdir /lab'
    echo '/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 lab /lab'
    echo 'exec /busybox sh /lab/init.sh'
} >root/init
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc -R 0:0) >initramfs

mv unpacked/lib/modules modules
rm -rf ./*.deb unpacked root payload needed
