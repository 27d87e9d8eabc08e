//! The process behind a modelled disk: serves one FUSE file from memory, replying when each
//! request is due.
//!
//! It is one thread that sleeps in `poll`. It never touches the disk that it serves, so it can
//! always be killed, and its death fails the disk's requests instead of leaving them hanging.

mod control;
mod fuse;
mod inbox;

use std::fs::File;
use std::io::IoSlice;
use std::num::NonZeroU64;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::Errno;
use unstall_core::Bytes;

use crate::model::{Done, Drive, Op};
pub(crate) use control::Order;
use fuse::Call;
use inbox::Inbox;

/// Serves a file of `size` on the FUSE `connection` until the kernel lets go of it. The file has
/// unlimited speed until an [`Order`] on `socket` gives it a model.
pub(crate) fn serve(connection: OwnedFd, size: Bytes, socket: &Path) -> Result<()> {
    ask_for_punctuality();
    let memory = File::from(memfd_create("lab-disk", MemfdFlags::CLOEXEC)?);
    memory.set_len(size.0).with_context(|| format!("cannot make a disk of {size}"))?;
    let listener = UnixListener::bind(socket).context("cannot open the control socket")?;
    let mut server = Server {
        connection,
        inbox: Inbox::new()?,
        memory,
        size,
        drive: Drive::unlimited(),
        started: Instant::now(),
        listener,
        clients: Vec::new(),
    };
    let mut buffer = vec![0; fuse::TRANSFER_MAX];
    loop {
        match server.step(&mut buffer) {
            // The second is for a read that the unmount cuts short.
            Err(error)
                if matches!(error.downcast_ref(), Some(&(Errno::NODEV | Errno::CONNABORTED))) =>
            {
                return Ok(());
            }
            result => result?,
        }
    }
}

/// A real disk does not wait for a processor or for memory reclaim. Each request may be refused,
/// which only costs accuracy.
fn ask_for_punctuality() {
    let _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1));
    let _ = rustix::process::setpriority_process(None, -15);
    let _ = rustix::process::configure_io_flusher_behavior(true);
}

struct Server {
    connection: OwnedFd,
    inbox: Inbox,
    memory: File,
    size: Bytes,
    drive: Drive,
    started: Instant,
    listener: UnixListener,
    /// Connected, with an order still to come.
    clients: Vec<UnixStream>,
}

impl Server {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn step(&mut self, buffer: &mut [u8]) -> Result<()> {
        while let Some(done) = self.drive.finish(self.now()) {
            self.complete(done, buffer)?;
        }
        let ready = self.wait()?;
        if ready[0] {
            self.receive(buffer)?;
        }
        if let Some(index) = ready[2..].iter().position(|ready| *ready) {
            // A client that gets no answer reports that itself.
            let _ = control::answer(self.clients.swap_remove(index), self);
        }
        if ready[1] {
            self.clients.extend(self.listener.accept().map(|(client, _)| client));
        }
        Ok(())
    }

    /// Sleeps until a reply is due or input comes. Says which of the connection, the listener and
    /// the clients, in that order, can be read.
    fn wait(&self) -> Result<Vec<bool>> {
        let mut fds = vec![
            PollFd::new(&self.connection, PollFlags::IN),
            PollFd::new(&self.listener, PollFlags::IN),
        ];
        fds.extend(self.clients.iter().map(|client| PollFd::new(client, PollFlags::IN)));
        let left = self.drive.next_due().map(|due| due.saturating_sub(self.now()));
        match poll(&mut fds, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(fds.iter().map(|fd| !fd.revents().is_empty()).collect()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<()> {
        // Taken first, so that copying the data counts as part of the modelled transfer.
        let now = self.now();
        let Some(head) = self.inbox.next(&self.connection, buffer)? else { return Ok(()) };
        let (id, call) = fuse::parse(head).context("a FUSE request is cut short")?;
        let op = match call {
            Call::Read { offset, len } => Op::Read { offset, len },
            Call::Write { offset, len } => {
                if !self.drive.is_failing() {
                    self.inbox.store_rest(&self.memory, offset).context("cannot store a write")?;
                }
                Op::Write { offset, len }
            }
            Call::Fsync => Op::Flush,
            Call::Zero { offset, len } => return self.reply(id, self.zero(offset, len)),
            Call::Init => return self.reply(id, Ok(&fuse::init())),
            Call::GetAttr => return self.reply(id, Ok(&fuse::attributes(self.size))),
            Call::Open => return self.reply(id, Ok(&fuse::opened())),
            Call::StatFs => return self.reply(id, Ok(&fuse::statfs())),
            Call::Close => return self.reply(id, Ok(&[])),
            Call::Unsupported => return self.reply(id, Err(Errno::NOSYS)),
            Call::Notice => return Ok(()),
        };
        self.drive.submit(now, id, op);
        Ok(())
    }

    /// Rewrites every byte. `fallocate` would reserve the pages without touching them, and under a
    /// hypervisor the first touch is what costs.
    fn preallocate(&self) -> Result<()> {
        let mut chunk = vec![0; fuse::TRANSFER_MAX];
        for offset in (0..self.size.0).step_by(chunk.len()) {
            let len = self.memory.read_at(&mut chunk, offset)?;
            self.memory.write_all_at(&chunk[..len], offset)?;
        }
        Ok(())
    }

    /// Gives a range's memory back. It takes no modelled time.
    fn zero(&self, offset: u64, len: Bytes) -> Result<&'static [u8], Errno> {
        if self.drive.is_failing() {
            return Err(Errno::IO);
        }
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fallocate(&self.memory, punch, offset, len.0).map(|()| [].as_slice())
    }

    fn complete(&self, Done { id, op, failed }: Done, buffer: &mut [u8]) -> Result<()> {
        match op {
            _ if failed => self.reply(id, Err(Errno::IO)),
            Op::Write { len, .. } => self.reply(id, Ok(&fuse::written(len))),
            Op::Flush => self.reply(id, Ok(&[])),
            Op::Read { offset, len } => {
                let data = buffer.get_mut(..len.0 as usize).context("a read is too large")?;
                let len = self.memory.read_at(data, offset)?;
                self.reply(id, Ok(&data[..len]))
            }
        }
    }

    fn reply(&self, id: u64, body: Result<&[u8], Errno>) -> Result<()> {
        let header = fuse::header(id, body.map(<[u8]>::len));
        let parts = [IoSlice::new(&header), IoSlice::new(body.unwrap_or_default())];
        match rustix::io::writev(&self.connection, &parts) {
            // The second means that nobody waits for this reply any more.
            Ok(_) | Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}
