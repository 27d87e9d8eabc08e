//! Sharing one window with every other `run` on a disk, without a daemon.
//!
//! A driver takes a ticket before each window, and waits until no older ticket is left. A killed
//! process's ticket goes with it, and a stopped one's is passed over. Anybody can forge a ticket, so
//! none is waited for while the disk is idle.

mod marks;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify;
use unstall_control::Observation;
use unstall_host::block::Counters;

use self::marks::{Kind, Marks, now};

/// Tickets are passed over when the disk has had nothing to do for this long.
const IDLE_PATIENCE: Duration = Duration::from_millis(30);
/// And when they have been first for this long, which no window takes.
const TURN_PATIENCE: Duration = Duration::from_millis(500);
/// The longest wait for a turn.
const WAIT_MAX: Duration = Duration::from_secs(2);
/// The longest wait for the others' backlogs before a sync. Held writers need about a second.
pub const SETTLING_MAX: Duration = Duration::from_secs(4);
/// How long another's mark counts, and how long others are remembered.
const MEMORY: Duration = Duration::from_secs(1);
/// How often a mark that is to last is made new.
const RENEWAL: Duration = Duration::from_millis(100);
/// How often to look where no bell rings.
const POLL: Duration = Duration::from_millis(1);

/// After any failure of the locks, the driver goes alone.
#[derive(Debug, Default)]
pub struct Peers(Option<Queue>);

#[derive(Debug)]
struct Queue {
    path: PathBuf,
    marks: Marks,
    /// Hears whenever somebody closes the file, as each does after a turn that others wait for.
    bell: Option<OwnedFd>,
    /// Older tickets have been passed over.
    floor: Duration,
    /// The most tickets that were ahead of late, and when.
    crowd: (usize, Duration),
    served_at: Duration,
}

impl Peers {
    pub fn at(path: Option<PathBuf>) -> Self {
        Self(path.and_then(|path| {
            let (bell, floor, crowd, served_at) = Default::default();
            Some(Queue { marks: Marks::on(&path).ok()?, path, bell, floor, crowd, served_at })
        }))
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut Queue) -> io::Result<T>) -> Option<T> {
        let result = work(self.0.as_mut()?);
        self.0.take_if(|_| result.is_err());
        result.ok()
    }

    /// How many others have been taking turns of late.
    pub fn count(&self) -> usize {
        self.0.as_ref().filter(|it| now() < it.crowd.1 + MEMORY).map_or(0, |it| it.crowd.0)
    }

    /// What the controller has to know of them.
    pub fn observation(&mut self) -> Observation {
        let is_syncing = self.with(|queue| queue.is_marked(Kind::Sync)).unwrap_or(false);
        Observation::Peers { count: self.count() as u64, is_syncing }
    }

    /// Ends the present turn, and queues for the next. `before_waiting` is called if others are ahead,
    /// and says whether to wait for them.
    pub fn take_turn(
        &mut self,
        counters: impl Fn() -> Option<Counters>,
        before_waiting: impl FnOnce() -> bool,
    ) {
        self.give_back();
        self.with(|queue| queue.take_turn(counters, before_waiting));
    }

    pub fn give_back(&mut self) {
        self.with(|queue| {
            let Some(ticket) = queue.marks.own(Kind::Ticket) else { return Ok(()) };
            queue.marks.set(Kind::Ticket, None)?;
            if !queue.marks.others(Kind::Ticket, ticket..now())?.is_empty() {
                File::open(&queue.path)?;
            }
            Ok(())
        });
    }

    /// Shows whether others should wait before they sync: while there is a window that `is_due`, and
    /// between two windows unless the writers are being held for that.
    pub fn show_backlog(&mut self, is_due: bool, is_held: bool) {
        self.with(|queue| {
            let is_between = !is_held && now() < queue.served_at + RENEWAL;
            queue.keep(Kind::Backlog, is_due || is_between)
        });
    }

    /// Has the others empty their backlogs, and keep them small until this is dropped or a moment has
    /// passed.
    pub fn make_way_for_sync(&mut self) {
        self.give_back();
        self.with(|queue| {
            let began = now();
            queue.keep(Kind::Backlog, false)?;
            while queue.is_marked(Kind::Backlog)? && now() < began + SETTLING_MAX {
                queue.keep(Kind::Sync, true)?;
                sleep(POLL);
            }
            Ok(())
        });
    }
}

impl Queue {
    fn is_marked(&self, kind: Kind) -> io::Result<bool> {
        let now = now();
        Ok(!self.marks.others(kind, now.saturating_sub(MEMORY)..now + MEMORY)?.is_empty())
    }

    fn keep(&mut self, kind: Kind, is_wanted: bool) -> io::Result<()> {
        let fresh = self.marks.own(kind).filter(|&at| now() < at + RENEWAL);
        self.marks.set(kind, is_wanted.then(|| fresh.unwrap_or_else(now)))
    }

    fn take_turn(
        &mut self,
        counters: impl Fn() -> Option<Counters>,
        before_waiting: impl FnOnce() -> bool,
    ) -> io::Result<()> {
        let ticket = now();
        self.marks.set(Kind::Ticket, Some(ticket))?;
        self.floor = self.floor.max(ticket.saturating_sub(WAIT_MAX + TURN_PATIENCE));
        let ahead = self.marks.others(Kind::Ticket, self.floor..ticket)?.len();
        if ahead > 0 && (ahead >= self.crowd.0 || ticket >= self.crowd.1 + MEMORY / 2) {
            self.crowd = (ahead, ticket);
        }
        if ahead > 0 && before_waiting() {
            self.await_turn(ticket, counters)?;
        }
        self.served_at = now();
        Ok(())
    }

    fn await_turn(
        &mut self,
        ticket: Duration,
        counters: impl Fn() -> Option<Counters>,
    ) -> io::Result<()> {
        self.bell = self.bell.take().or_else(|| self.listen().ok());
        // Each with the time since when it has been so.
        let (mut first, mut disk) = ((Duration::ZERO, ticket), (counters(), ticket));
        while let Some(&oldest) = self.marks.others(Kind::Ticket, self.floor..ticket)?.first() {
            let now = now();
            if oldest != first.0 {
                first = (oldest, now);
            }
            if now >= disk.1 + IDLE_PATIENCE {
                let before = std::mem::replace(&mut disk, (counters(), now)).0;
                if disk.0.is_some_and(|it| it.is_quiet_since(before)) {
                    self.floor = ticket;
                }
            }
            if now >= ticket + WAIT_MAX {
                break;
            } else if now >= first.1 + TURN_PATIENCE {
                self.floor = oldest + Duration::from_nanos(1);
            } else if self.floor < ticket {
                self.sleep()?;
            }
        }
        Ok(())
    }

    fn listen(&self) -> io::Result<OwnedFd> {
        let bell = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
        inotify::add_watch(&bell, &self.path, inotify::WatchFlags::CLOSE_NOWRITE)?;
        Ok(bell)
    }

    fn sleep(&self) -> io::Result<()> {
        let Some(bell) = &self.bell else {
            sleep(POLL);
            return Ok(());
        };
        let limit = Timespec::try_from(IDLE_PATIENCE).ok();
        let mut sources = [PollFd::new(bell, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut sources, limit.as_ref()))? > 0 {
            rustix::io::read(bell, &mut [0; 1024])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::thread;

    use super::*;

    fn busy() -> Option<Counters> {
        Some(Counters { in_flight: 1, ..Counters::default() })
    }

    #[test]
    fn turns_do_not_overlap() {
        let (file, log) = (tempfile::NamedTempFile::new().unwrap(), Mutex::new(Vec::new()));
        let mut holder = Peers::at(Some(file.path().into()));
        holder.take_turn(busy, || panic!("nobody is ahead"));
        thread::scope(|scope| {
            let (queued, is_queued) = std::sync::mpsc::channel();
            scope.spawn(|| {
                let mut waiter = Peers::at(Some(file.path().into()));
                waiter.take_turn(busy, move || queued.send(()).is_ok());
                log.lock().unwrap().push(("waiter", waiter.count()));
            });
            is_queued.recv().unwrap();
            sleep(IDLE_PATIENCE * 2);
            log.lock().unwrap().push(("holder", holder.count()));
            holder.give_back();
        });
        assert_eq!(*log.lock().unwrap(), [("holder", 0), ("waiter", 1)]);
    }

    #[test]
    fn a_stopped_holder_is_waited_for_once() {
        for counters in [busy(), Some(Counters::default())] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let [mut stopped, mut other] = [(); 2].map(|()| Peers::at(Some(file.path().into())));
            stopped.take_turn(|| counters, || true);
            other.take_turn(|| counters, || true);
            assert_eq!(other.count(), 1);
            other.take_turn(|| counters, || panic!("its ticket was passed over"));
        }
    }
}
