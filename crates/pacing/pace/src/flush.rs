//! Writing one window and waiting for it, by whatever means turn out to work.
//!
//! The kernel hold is undocumented and file systems differ, so every window is also the probe: what
//! the calls did is checked against the page cache or, failing that, the disk's counters.

mod ignored;

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use unstall_control::Hold;
use unstall_core::Bytes;
use unstall_host::block::{Counters, Meter};
use unstall_host::file::{self, FOLIO_MAX, FileId};
use unstall_host::storage::Storage;

use self::ignored::{EmptyWindows, Turnover};
use crate::files::Piece;

/// No device finishes a write in less, so such a window was clean already.
const WRITE_TIME_MIN: Duration = Duration::from_micros(50);
/// A window's end is looked for this many times in its length, within the next two limits.
const POLLS_PER_WINDOW: u32 = 16;
const POLL_MIN: Duration = Duration::from_micros(100);
const POLL_MAX: Duration = Duration::from_millis(20);
/// The share of its expected time that a loose window is slept through, before polling its pages.
const SLEEP_SHARE_COUNTED: f64 = 0.7;
/// The same where pages cannot be counted, so that the rest is waited for under the kernel hold.
const SLEEP_SHARE_GUESSED: f64 = 0.85;
/// A guessed window counts as written once the disk has taken this share of it.
const GUESS_WRITTEN_SHARE: f64 = 0.75;
/// The disk's counters include others' requests, so they are polled for at most this many windows.
const GUESS_WAIT_WINDOWS: u32 = 4;
/// A window that took less than this share of its time, plus the next, never reached the disk.
const INSTANT_SHARE: f64 = 0.125;
const INSTANT_SLACK: Duration = Duration::from_micros(500);

pub struct Flushed {
    /// Each piece, with what it really held.
    pub retired: Vec<(Piece, Bytes)>,
    pub time: Duration,
    pub errors: Errors,
    /// Whether somebody else was waiting for the disk at the end.
    pub is_contended: bool,
    /// The disk's counters before and after.
    pub counters: Option<(Counters, Counters)>,
}

pub struct Flusher {
    pub meter: Option<Meter>,
    /// Whether the last window showed that the direct read flushes by itself.
    read_flushes: bool,
    empty_windows: EmptyWindows,
}

impl Flusher {
    pub fn new(meter: Option<Meter>) -> Self {
        Self { meter, read_flushes: false, empty_windows: EmptyWindows::default() }
    }

    pub fn is_ignored(&self) -> bool {
        self.empty_windows.is_ignored()
    }

    pub fn counters(&self) -> Option<Counters> {
        self.meter.as_ref()?.read()
    }

    /// Sets off `pieces`, which should take about `expected`.
    pub fn send(&self, pieces: Vec<Piece>, hold: Hold, expected: Duration) -> Sent {
        let is_started = !(hold == Hold::Tight && self.read_flushes && pieces.len() == 1);
        let (before, began, errors) = (self.counters(), Instant::now(), Vec::new());
        let mut window =
            Sent { pieces, lead: Vec::new(), hold, expected, is_started, before, began, errors };
        if is_started {
            start_all(&mut window.pieces, &mut window.errors);
        }
        window
    }

    /// Waits for the window, and works out what it achieved.
    pub fn wait(&mut self, mut window: Sent) -> Flushed {
        let mut after = self.await_pieces(&mut window);
        // Somebody who has queued behind the lead gets their turn once it is done, so it is waited for.
        let is_ours =
            |piece: &Piece| !piece.handle.is_counted || pending(piece).writeback > Bytes::ZERO;
        let ours = u64::from(window.lead.iter().any(is_ours));
        let is_contended = after.is_some_and(|now| now.in_flight > ours);
        if is_contended && !window.lead.is_empty() {
            each(&mut window.lead, &mut window.errors, false, flush_holding);
            after = self.counters();
        }
        let time = window.began.elapsed();

        let share = self.share_written(&window, after, time);
        let retired = window.pieces.into_iter().chain(window.lead).map(|piece| {
            let retired = piece.dirty.scale(share).max(piece.cleaned);
            (piece, retired)
        });
        let counters = window.before.zip(after);
        Flushed { retired: retired.collect(), time, errors: window.errors, counters, is_contended }
    }

    /// Waits for all but the lead, and returns the disk's counters then.
    fn await_pieces(&mut self, window: &mut Sent) -> Option<Counters> {
        let (expected, is_counted, total) = (window.expected, window.is_counted(), window.size());
        if let Hold::Loose(limit) = window.hold {
            let share = if is_counted { SLEEP_SHARE_COUNTED } else { SLEEP_SHARE_GUESSED };
            sleep(expected.mul_f64(share).saturating_sub(window.began.elapsed()));
            let left = limit.saturating_sub(window.began.elapsed());
            poll(expected, left, || is_counted && window.is_in_flight());
        }
        each(&mut window.pieces, &mut window.errors, !window.is_started, flush_holding);

        let after = self.counters();
        self.read_flushes = match is_counted {
            true => !window.is_in_flight() && !window.is_untouched(),
            false => after.is_some_and(|now| window.taken(now) >= total.scale(GUESS_WRITTEN_SHARE)),
        };
        if self.read_flushes {
            return after;
        }
        if !window.is_started {
            start_all(&mut window.pieces, &mut window.errors);
        }
        if is_counted {
            poll(expected, Duration::MAX, || window.is_in_flight());
        } else {
            let is_busy = |now: Counters| now.in_flight > 0 && window.taken(now) < total;
            let limit = expected * GUESS_WAIT_WINDOWS + POLL_MAX;
            poll(expected, limit, || self.counters().is_some_and(is_busy));
        }
        self.counters()
    }

    /// How much of a finished window really went to the disk, from 0 to 1. Notes an empty one.
    fn share_written(&mut self, window: &Sent, after: Option<Counters>, time: Duration) -> f64 {
        let (is_counted, total) = (window.is_counted(), window.size());
        let is_instant = time < window.expected.mul_f64(INSTANT_SHARE) + INSTANT_SLACK;
        // Pages that are still dirty may have been written and dirtied again, which takes the disk.
        let is_idle = is_instant || after.is_some_and(|now| window.taken(now) == Bytes::ZERO);
        let share = match after {
            _ if is_counted => f64::from(self.read_flushes || !is_idle || !window.is_untouched()),
            Some(now) => (window.taken(now).0 as f64 / total.0 as f64).min(1.0),
            None => f64::from(time >= WRITE_TIME_MIN),
        };
        match (share > 0.0, is_counted) {
            (true, _) => self.empty_windows.clear(),
            (false, true) => self.empty_windows.certain(),
            (false, false) => {
                let is_last = window.pieces.iter().any(|piece| piece.is_last);
                self.empty_windows.doubtful(total, is_last, Turnover::read);
            }
        }
        share
    }
}

type Errors = Vec<(FileId, io::Error)>;

/// Pieces on their way to the disk.
pub struct Sent {
    pieces: Vec<Piece>,
    lead: Vec<Piece>,
    hold: Hold,
    expected: Duration,
    is_started: bool,
    before: Option<Counters>,
    began: Instant,
    errors: Errors,
}

impl Sent {
    /// Each piece that cleaned more than it was thought to hold, and by how much.
    pub fn surplus(&self) -> impl Iterator<Item = (FileId, Bytes)> {
        let all = self.pieces.iter().chain(&self.lead);
        all.map(|piece| (piece.id, piece.cleaned - piece.dirty))
            .filter(|(_, more)| *more > Bytes::ZERO)
    }

    /// What has really been set off, with the rest of each folio.
    pub fn cleaned(&self) -> Bytes {
        self.pieces.iter().map(|piece| piece.cleaned.max(piece.dirty)).sum()
    }

    /// Also sends `lead`, which is not waited for. It keeps the disk busy until the next window.
    pub fn lead_with(&mut self, mut lead: Vec<Piece>) {
        start_all(&mut lead, &mut self.errors);
        self.lead = lead;
    }

    fn size(&self) -> Bytes {
        self.pieces.iter().map(|piece| piece.dirty).sum()
    }

    fn is_counted(&self) -> bool {
        self.pieces.iter().all(|piece| piece.handle.is_counted)
    }

    /// What the disk has taken from anybody since the window began.
    fn taken(&self, now: Counters) -> Bytes {
        self.before.map_or(Bytes::ZERO, |before| now.written - before.written)
    }

    fn is_in_flight(&self) -> bool {
        self.pieces.iter().rev().any(|piece| pending(piece).writeback > Bytes::ZERO)
    }

    fn is_untouched(&self) -> bool {
        self.pieces.iter().all(|piece| pending(piece).dirty >= piece.dirty)
    }
}

fn start_all(pieces: &mut [Piece], errors: &mut Errors) {
    each(pieces, errors, true, start);
}

/// Makes `call` on each piece. Where it `cleans` pages, notes how many, as a folio goes out whole.
fn each(
    pieces: &mut [Piece],
    errors: &mut Errors,
    cleans: bool,
    call: impl Fn(&Piece) -> io::Result<()>,
) {
    for piece in pieces {
        let beyond = piece.range.end..piece.range.end.next_multiple_of(FOLIO_MAX);
        let was = (cleans && !piece.is_last).then(|| piece.handle.dirty(beyond.clone())).flatten();
        errors.extend(
            call(piece).err().filter(file::is_write_failure).map(|error| (piece.id, error)),
        );
        let extra = was.and_then(|was| Some(was - piece.handle.dirty(beyond)?));
        if let Some(extra) = extra.filter(|&extra| extra > Bytes::ZERO) {
            piece.cleaned = piece.dirty + extra;
        }
    }
}

fn pending(piece: &Piece) -> file::CacheStat {
    file::cachestat(&*piece.handle.file, piece.range.clone()).unwrap_or_default()
}

fn flush_holding(piece: &Piece) -> io::Result<()> {
    file::flush_holding(&*piece.handle.file, piece.range.clone())
}

fn start(piece: &Piece) -> io::Result<()> {
    match piece.handle.storage {
        Storage::Overlay => file::evict(&*piece.handle.file, piece.range.clone()),
        _ => file::start_writeback(&*piece.handle.file, piece.range.clone()),
    }
}

/// Waits while `busy`, for at most `limit`, looking less often the longer it takes.
fn poll(expected: Duration, limit: Duration, busy: impl Fn() -> bool) {
    let began = Instant::now();
    while began.elapsed() < limit && busy() {
        sleep((expected.max(began.elapsed()) / POLLS_PER_WINDOW).clamp(POLL_MIN, POLL_MAX));
    }
}
