//! One NFS mount's loop: send what the job writes in pieces, and end each round with a wait.
//!
//! Closing a file commits it, so only large files that the job has open are of any concern.

mod frontier;
mod stream;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::thread::park_timeout;
use std::time::{Duration, Instant};

use unstall_core::{Bytes, Round, RoundLaw};
use unstall_host::file::FileId;

use self::stream::Stream;
use crate::DeviceReport;
use crate::budget::Budget;
use crate::files::History;
use crate::gates::Gates;
use crate::hub::{Access, Hub, Mailbox, Sighting, Touch, lock};
use crate::lane::Outcome;

/// Further open files are left to the kernel. This bounds descriptors.
const STREAMS_MAX: usize = 256;
/// Files that get an fsync of their own at the end, so that an error can name them.
const NAMED_MAX: usize = 8;
/// What may pass the gate between two looks while the job has no large file open.
const STRIDE: Bytes = Bytes::mib(2);
/// How far a held writer's last calls may take it past the end of a round.
const OVERSHOOT: Bytes = Bytes::mib(2);
/// Pieces that are spaced out go this much faster than the server has, so that it can show more.
const HASTE: f64 = 1.5;
/// While the job writes, looking takes at most one part in this many of a core.
const CPU_PARTS: u32 = 10;
const IDLE_MIN: Duration = Duration::from_millis(2);
/// The job's files are closed here once it has been quiet for about this long.
const IDLE_OPEN_MAX: Duration = Duration::from_millis(16);
const IDLE_MAX: Duration = Duration::from_millis(500);

pub struct NfsLane<'a> {
    hub: &'a Arc<Hub>,
    mailbox: &'a Mailbox,
    streams: HashMap<FileId, Stream>,
    /// Declared after `streams`, so that they are closed before it says so.
    touch: Option<Touch<'a>>,
    gates: Gates<'a>,
    law: RoundLaw,
    looks: Budget,
    /// When the present round's first data was seen.
    began: Option<Instant>,
    /// When it became complete.
    completed: Option<Instant>,
    has_committed: bool,
    /// When `--rate` allows the next round.
    not_before: Instant,
    /// All that has passed the gates.
    passed: Bytes,
    history: History,
    report: DeviceReport,
}

impl<'a> NfsLane<'a> {
    pub fn new(hub: &'a Arc<Hub>, mailbox: &'a Mailbox) -> Self {
        let at_rate = hub.options.rate.map(|rate| rate.over(hub.options.backlog / 2));
        let ceiling = at_rate.map_or(hub.ceiling(), |most| most.min(hub.ceiling()));
        Self {
            hub,
            mailbox,
            streams: HashMap::new(),
            touch: None,
            gates: Gates::new(hub.board()),
            law: RoundLaw::new(hub.options.backlog, ceiling),
            looks: Budget::default(),
            began: None,
            completed: None,
            has_committed: false,
            not_before: Instant::now(),
            passed: Bytes::ZERO,
            history: History { has_unnamed: true, ..History::default() },
            report: lock(&mailbox.report).clone(),
        }
    }

    pub fn run(mut self) -> Outcome {
        let mut idle = IDLE_MIN;
        while self.hub.stage().is_none() {
            let rest = self.not_before.saturating_duration_since(Instant::now());
            if self.hub.must_let_go() || !rest.is_zero() {
                self.let_go();
                park_timeout(rest.max(IDLE_MIN));
                continue;
            }
            self.touch = self.touch.take().or_else(|| self.hub.touch());
            if self.touch.is_none() {
                continue;
            }
            idle = if self.measure() { IDLE_MIN } else { (idle * 2).min(IDLE_MAX) };
            if self.advance() {
                idle = IDLE_MIN;
            }
            // The gates are shut until the next look.
            if mem::take(&mut self.has_committed) {
                continue;
            }
            if idle > IDLE_OPEN_MAX || !self.streams.values().any(Stream::is_open) {
                self.let_go();
            }
            park_timeout(self.looks.wait(CPU_PARTS, idle));
        }
        self.measure();
        self.let_go();
        // What no stream accounts for went to small files, whose closing has committed it.
        self.history.went_by = self.passed - self.history.seen;
        Outcome { report: self.report, files: self.history, presence: Default::default() }
    }

    /// Sends what is due, and ends a complete round. Says whether there is more to do soon.
    fn advance(&mut self) -> bool {
        let Some(began) = self.began else { return false };
        let backlog = self.sum(Stream::uncommitted);
        let is_complete = self.law.is_complete(backlog, began.elapsed());
        self.completed = is_complete.then(|| self.completed.unwrap_or_else(Instant::now));
        // A writer that no gate holds is stopped only by the wait for the commit.
        let is_escaping = backlog > self.law.size().scale(1.5) + OVERSHOOT;
        let mut unsent = self.sum(Stream::unsent);
        while unsent > Bytes::ZERO && !is_escaping {
            let mut piece = self.law.piece(backlog - unsent);
            if unsent < piece && !is_complete {
                return false;
            } else if !self.has_room(piece, backlog - unsent, began) {
                return true;
            }
            self.streams.values_mut().for_each(|stream| piece -= stream.send(self.hub, piece));
            unsent = self.sum(Stream::unsent);
        }
        let Some(completed) = self.completed.take() else { return false };
        self.commit(backlog, began, completed);
        true
    }

    /// A commit queues behind the writes on its connection, so only two pieces may be on their way.
    /// Where the kernel cannot count them, they are spaced out by the server's speed.
    fn has_room(&self, piece: Bytes, sent: Bytes, began: Instant) -> bool {
        match self.streams.values().map(Stream::in_flight).sum::<Option<Bytes>>() {
            Some(in_flight) => in_flight <= piece,
            None => self
                .law
                .speed()
                .is_none_or(|speed| sent <= speed.over(began.elapsed()).scale(HASTE) + piece),
        }
    }

    fn sum(&self, part: fn(&Stream) -> Bytes) -> Bytes {
        self.streams.values().filter(|stream| stream.is_paced()).map(part).sum()
    }

    fn let_go(&mut self) {
        self.streams.values_mut().for_each(Stream::close);
        self.touch = None;
    }

    /// Catches up with the job's files and sets the gates. Says whether the job has written.
    fn measure(&mut self) -> bool {
        let before = (self.passed, self.history.seen);
        self.hub.collect_notices();
        for (volume, sighting) in mem::take(&mut *lock(&self.mailbox.inbox)) {
            self.gates.adopt(volume.device);
            if !self.history.volumes.iter().any(|known| Arc::ptr_eq(known, &volume)) {
                self.history.volumes.push(volume);
            }
            self.admit(sighting);
        }
        self.passed += self.gates.passed();
        self.looks.spend(|| {
            self.streams.retain(|_, stream| {
                let (written, is_held) = stream.look(self.hub);
                self.history.seen += written;
                if !is_held {
                    self.report.written += stream.uncommitted();
                }
                is_held
            });
        });

        let backlog = self.sum(Stream::uncommitted);
        self.began = (backlog > Bytes::ZERO).then(|| self.began.unwrap_or_else(Instant::now));
        let is_streaming = self.streams.values().any(Stream::is_paced);
        let allowed = self.law.size().max(if is_streaming { Bytes::ZERO } else { STRIDE });
        // A sync has no neighbour's queue to fill here, so it need not wait for the backlog.
        self.gates.publish(backlog, allowed, Bytes(u64::MAX));

        self.report.speed =
            self.law.speed().map(|own| self.hub.options.rate.unwrap_or(own).min(own));
        self.report.backlog = backlog;
        self.report.backlog_max = self.report.backlog_max.max(backlog);
        self.report.window = self.law.piece(self.law.size());
        lock(&self.mailbox.report).clone_from(&self.report);
        before != (self.passed, self.history.seen)
    }

    fn admit(&mut self, Sighting { id, path, access }: Sighting) {
        let named = &mut self.history.named;
        if named.contains_key(&id) || (named.len() < NAMED_MAX && access != Access::Renamed) {
            named.insert(id, (path, false));
        }
        let Access::Open(holder) = access else { return };
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.pass_to(holder);
        } else if self.streams.len() < STREAMS_MAX {
            self.streams.insert(id, Stream::new(id, holder));
        }
    }

    /// Ends the round, which holds `bytes`.
    fn commit(&mut self, bytes: Bytes, began: Instant, completed: Instant) {
        self.streams.values_mut().for_each(|stream| stream.commit(self.hub));
        self.law.record(Round { bytes, time: began.elapsed(), wait: completed.elapsed() });
        (self.began, self.has_committed) = (None, true);
        self.report.written += bytes;
        if let Some(rate) = self.hub.options.rate {
            self.not_before = began + rate.time_for(bytes);
        }
    }
}
