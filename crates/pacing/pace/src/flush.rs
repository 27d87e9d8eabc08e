//! Writing one window and waiting for it, by whatever means turn out to work.
//!
//! The kernel hold is undocumented and file systems differ, so every window is also the probe: what
//! the calls did is checked against the page cache or, failing that, the disk's counters.

mod strikes;

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use unstall_core::Bytes;
use unstall_host::block::{Counters, Meter};
use unstall_host::file::{self, FOLIO_MAX, FileId};

use self::strikes::{Strikes, Turnover};
use crate::files::Piece;
use crate::volume::Kind;

/// No device finishes a write in less, so such a window was clean already.
const WRITE_TIME_MIN: Duration = Duration::from_micros(50);
const POLL_MIN: Duration = Duration::from_micros(100);
const POLL_MAX: Duration = Duration::from_millis(20);

/// What the writer is to feel of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Nothing: there is room in the backlog.
    Loose,
    /// It may wait for the window, which saves polling for its end.
    Firm,
    /// It must wait, so it gets no gap to slip through either.
    Tight,
}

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
    strikes: Strikes,
}

impl Flusher {
    pub fn new(meter: Option<Meter>) -> Self {
        Self { meter, read_flushes: false, strikes: Strikes::default() }
    }

    pub fn is_ignored(&self) -> bool {
        self.strikes.is_out()
    }

    pub fn counters(&self) -> Option<Counters> {
        self.meter.as_ref()?.read()
    }

    /// Sets off `pieces`, which should take about `expected`.
    pub fn send(&self, pieces: Vec<Piece>, hold: Hold, expected: Duration) -> Window {
        let is_started = !(hold == Hold::Tight && self.read_flushes && pieces.len() == 1);
        let (before, began, errors) = (self.counters(), Instant::now(), Vec::new());
        let mut window =
            Window { pieces, lead: Vec::new(), hold, expected, is_started, before, began, errors };
        if is_started {
            start_all(&mut window.pieces, &mut window.errors);
        }
        window
    }

    /// Waits for the window, and works out what it achieved.
    pub fn wait(&mut self, mut window: Window) -> Flushed {
        let Window { expected, before, began, .. } = window;
        let is_counted = window.pieces.iter().all(|piece| piece.handle.is_counted);
        if window.hold == Hold::Loose {
            sleep(
                expected
                    .mul_f64(if is_counted { 0.7 } else { 0.85 })
                    .saturating_sub(began.elapsed()),
            );
            poll(expected, Duration::MAX, || is_counted && window.is_in_flight());
        }
        let read = |piece: &Piece| file::flush_holding(&*piece.handle.file, piece.range.clone());
        each(&mut window.pieces, &mut window.errors, !window.is_started, read);

        let total: Bytes = window.pieces.iter().map(|piece| piece.dirty).sum();
        let written = |now: Counters| before.map_or(Bytes::ZERO, |then| now.written - then.written);
        let mut after = self.counters();
        self.read_flushes = match is_counted {
            true => !window.is_in_flight() && !window.is_untouched(),
            false => after.is_some_and(|now| written(now) >= total.scale(0.75)),
        };
        if !self.read_flushes {
            if !window.is_started {
                start_all(&mut window.pieces, &mut window.errors);
            }
            let is_busy = |now: Counters| now.in_flight > 0 && written(now) < total;
            match is_counted {
                true => poll(expected, Duration::MAX, || window.is_in_flight()),
                false => {
                    poll(expected, expected * 4 + POLL_MAX, || self.counters().is_some_and(is_busy))
                }
            }
            after = self.counters();
        }
        // Somebody who has queued behind the lead gets their turn once it is done, so it is waited for.
        let is_ours =
            |piece: &&Piece| !piece.handle.is_counted || pending(piece).writeback > Bytes::ZERO;
        let ours = window.lead.iter().filter(is_ours).count().min(1) as u64;
        let is_contended = after.is_some_and(|now| now.in_flight > ours);
        if is_contended && !window.lead.is_empty() {
            each(&mut window.lead, &mut window.errors, false, read);
            after = self.counters();
        }
        let time = began.elapsed();

        let is_instant = time < expected / 8 + POLL_MIN * 5;
        // Pages that are still dirty may have been written and dirtied again, which takes the disk.
        let is_idle = is_instant || after.is_some_and(|now| written(now) == Bytes::ZERO);
        let is_futile = is_counted && !self.read_flushes && is_idle && window.is_untouched();
        let part = match after {
            _ if is_counted => f64::from(!is_futile),
            Some(now) => (written(now).0 as f64 / total.0 as f64).min(1.0),
            None => f64::from(time >= WRITE_TIME_MIN),
        };
        match (part > 0.0, is_counted) {
            (true, _) => self.strikes.clear(),
            (false, true) => self.strikes.certain(),
            (false, false) => {
                let is_last = window.pieces.iter().any(|piece| piece.is_last);
                self.strikes.doubtful(total, is_last, Turnover::read);
            }
        }
        let retired = window.pieces.into_iter().chain(window.lead).map(|piece| {
            let retired = piece.dirty.scale(part).max(piece.cleaned);
            (piece, retired)
        });

        Flushed {
            retired: retired.collect(),
            time,
            errors: window.errors,
            counters: before.zip(after),
            is_contended,
        }
    }
}

type Errors = Vec<(FileId, io::Error)>;

/// Pieces on their way to the disk.
pub struct Window {
    pieces: Vec<Piece>,
    lead: Vec<Piece>,
    hold: Hold,
    expected: Duration,
    is_started: bool,
    before: Option<Counters>,
    began: Instant,
    errors: Errors,
}

impl Window {
    /// Each piece that cleaned more than it was thought to hold, and by how much.
    pub fn surplus(&self) -> impl Iterator<Item = (FileId, Bytes)> {
        let all = self.pieces.iter().chain(&self.lead);
        all.map(|piece| (piece.id, piece.cleaned - piece.dirty))
            .filter(|(_, more)| *more > Bytes::ZERO)
    }

    /// Whether large folios made it much larger than was asked for.
    pub fn has_swollen(&self) -> bool {
        self.pieces.iter().any(|piece| piece.cleaned > piece.dirty.scale(2.0))
    }

    /// Also sends `lead`, which is not waited for. It keeps the disk busy until the next window.
    pub fn lead_with(&mut self, mut lead: Vec<Piece>) {
        start_all(&mut lead, &mut self.errors);
        self.lead = lead;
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

fn pending(piece: &Piece) -> file::Census {
    file::census(&*piece.handle.file, piece.range.clone()).unwrap_or_default()
}

fn start(piece: &Piece) -> io::Result<()> {
    match piece.handle.kind {
        Kind::Overlay => file::evict(&*piece.handle.file, piece.range.clone()),
        _ => file::start_writeback(&*piece.handle.file, piece.range.clone()),
    }
}

/// Waits while `busy`, for at most `limit`, looking less often the longer it takes.
fn poll(expected: Duration, limit: Duration, busy: impl Fn() -> bool) {
    let began = Instant::now();
    while began.elapsed() < limit && busy() {
        sleep((expected.max(began.elapsed()) / 16).clamp(POLL_MIN, POLL_MAX));
    }
}
