#!/bin/bash
# Copies from /dev/urandom, a read of which a hold by signal would cut short, under both holds and
# under the kernel hold alone. Reports the size of each copy. Usage: run.sh MIB
# shellcheck source=crates/lab/guest/lib.sh
. /lab/lib.sh

fresh_fs ext4 /dev/vda /mnt/disk
copy=(dd if=/dev/urandom of=/mnt/disk/noise bs=1M count="$1" status=none)
unstall run -- "${copy[@]}"
figure both "$(stat -c %s /mnt/disk/noise)"
rm /mnt/disk/noise
unstall run --no-shim -- "${copy[@]}"
figure kernel "$(stat -c %s /mnt/disk/noise)"
