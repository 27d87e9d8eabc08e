//! QEMU's command line.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Guest;

/// Leaves out the self-tests, hardening and calibration that are slow under emulation.
const KERNEL_OPTIONS: &str = "console=ttyS0 quiet panic=-1 reboot=t mitigations=off nokaslr \
    init_on_alloc=0 cryptomgr.notests tsc=reliable no_timer_check audit=0 lsm=yama acpi=noirq rodata=off";

/// The host's files that one run of a guest uses.
pub(super) struct Files<'a> {
    /// From `Kernel::prepare`.
    pub kernel: &'a Path,
    /// The only folder that the guest can write to.
    pub exchange: &'a Path,
    pub binaries: &'a Path,
    pub console: &'a Path,
    /// One for each of the guest's disks.
    pub images: &'a [PathBuf],
}

/// The command that boots `guest`. It dies with the thread that starts it.
pub(super) fn command(guest: &Guest, files: &Files) -> Command {
    let mut qemu = Command::new("setpriv");
    qemu.args(["--pdeathsig", "KILL", "qemu-system-x86_64"]);
    qemu.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"]);
    // The plainest processor copies memory twice as fast under emulation as the richest.
    qemu.args(["-accel", "tcg", "-cpu", "qemu64", "-smp", "2"]);
    qemu.arg("-m").arg(format!("{}M", guest.memory.0 >> 20));
    qemu.arg("-kernel").arg(files.kernel.join("vmlinux"));
    qemu.arg("-initrd").arg(files.kernel.join("initramfs"));
    qemu.args(["-append", KERNEL_OPTIONS, "-serial", "chardev:console"]);
    qemu.arg("-chardev").arg(format!("file,id=console,path={}", escape(files.console)));
    for (tag, dir, read_only) in [
        ("lab", files.exchange, "off"),
        ("usr", Path::new("/usr"), "on"),
        ("build", files.binaries, "on"),
        ("modules", &files.kernel.join("modules"), "on"),
    ] {
        qemu.arg("-virtfs").arg(format!(
            "local,mount_tag={tag},path={},readonly={read_only},security_model=none,multidevs=remap",
            escape(dir)
        ));
    }
    for (index, (disk, image)) in guest.disks.iter().zip(files.images).enumerate() {
        qemu.arg("-drive").arg(format!(
            "if=none,id=disk{index},format=raw,discard=unmap,werror=report,file={},\
             throttling.bps-write={}",
            escape(image),
            disk.speed.0
        ));
        qemu.arg("-device").arg(format!("virtio-blk-pci,drive=disk{index},serial=lab-{index}"));
    }
    qemu
}

/// A path as the value of an option, where a comma is written twice.
fn escape(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}
