//! A driver's end of the shim hold: turning the controller's limit into positions at the gates.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use unstall_control::Limit;
use unstall_core::Bytes;
use unstall_host::DeviceNumber;
use unstall_shim::{Gate, SharedMemory};

pub fn find(shared: &SharedMemory, device: DeviceNumber) -> Option<&Gate> {
    shared.gates().find(|gate| gate.device() == (device.major, device.minor))
}

/// The gates of the volumes of one driver. They open for good when this is dropped.
pub struct Gates<'a> {
    shared: &'a SharedMemory,
    /// Each with its position when last read.
    gates: Vec<(&'a Gate, u64)>,
}

impl<'a> Gates<'a> {
    pub fn new(shared: &'a SharedMemory) -> Self {
        Self { shared, gates: Vec::new() }
    }

    /// Takes charge of the gate of `device`, if a shim has claimed one.
    pub fn adopt(&mut self, device: DeviceNumber) {
        if let Some(gate) = find(self.shared, device)
            && !self.gates.iter().any(|(known, _)| std::ptr::eq(*known, gate))
        {
            self.gates.push((gate, 0));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.gates.is_empty()
    }

    /// What has passed since the last call. Read this before the backlog, so that a write in
    /// between counts twice for a moment rather than not at all.
    pub fn passed(&mut self) -> Bytes {
        let advance = |(gate, position): &mut (&Gate, u64)| {
            let now = gate.written.load(SeqCst);
            Bytes(now) - Bytes(std::mem::replace(position, now))
        };
        self.gates.iter_mut().map(advance).sum()
    }

    /// Has the shims keep to `limit`.
    pub fn publish(&self, Limit { backlog, allowed, allowed_at_sync }: Limit) {
        for &(gate, position) in &self.gates {
            gate.limit.store((Bytes(position) + allowed - backlog).0.max(1), SeqCst);
            gate.settled.store((Bytes(position) + allowed_at_sync - backlog).0, SeqCst);
        }
        self.shared.announce();
    }

    /// While the driver is busy it looks at the gates anyway, so a held writer need not ring.
    pub fn attend(&self, is_attended: bool) {
        self.gates.iter().for_each(|(gate, _)| gate.attended.store(u32::from(is_attended), SeqCst));
    }

    /// Whether a shim is waiting for the backlog to be written, ahead of a sync.
    pub fn is_awaited(&self) -> bool {
        self.gates.iter().any(|(gate, _)| gate.wanted.load(SeqCst) > gate.settled.load(SeqCst))
    }

    /// Has the job's next `syncfs` fail with `error`.
    pub fn pass_on(&self, error: &io::Error) {
        let number = error.raw_os_error().unwrap_or(libc::EIO);
        self.gates.iter().for_each(|(gate, _)| gate.sync_error.store(number, SeqCst));
    }

    pub fn open_for_good(&self) {
        self.gates.iter().for_each(|(gate, _)| gate.open_for_good());
        self.shared.announce();
    }
}

impl Drop for Gates<'_> {
    fn drop(&mut self) {
        self.open_for_good();
    }
}
