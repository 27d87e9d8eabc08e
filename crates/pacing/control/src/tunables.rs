//! Every number that the controller decides by, apart from those of the laws in `unstall-core`.
//!
//! A type gives the unit where it can. Otherwise the name does: `_WINDOWS` and `_TARGETS` are
//! multiples of the window and of the backlog target, and `_SHARE` is a fraction from 0 to 1.

use std::time::Duration;

use unstall_core::Bytes;

// The window.

/// The most of the ceiling that one window takes. The backlog law allows at least four.
pub const WINDOW_CEILING_SHARE: f64 = 0.25;
/// Work left with the device to cover the driver's time between two windows.
pub const LEAD: Duration = Duration::from_micros(800);
/// The most of a window that may be lead. The rest is timed, and must outweigh it.
pub const LEAD_WINDOW_SHARE: f64 = 0.25;
/// A smaller backlog has no next window for a lead to run into.
pub const LEAD_BACKLOG_WINDOWS: f64 = 2.0;
/// After a window this long, a gap costs little and lets a neighbour in. So it has a lead only if
/// the driver can see a neighbour waiting, and finish the lead for it.
pub const LONG_WINDOW: Duration = Duration::from_millis(12);
/// No device finishes a write in less, so such a window was clean already.
pub const WRITE_TIME_MIN: Duration = Duration::from_micros(50);
/// The largest unit that the page cache writes whole, on common machines.
pub const FOLIO_MAX: Bytes = Bytes::mib(2);
/// A cut is rounded to a grain, which then changes a window by at most a quarter.
pub const GRAINS_PER_WINDOW: u64 = 4;
/// Smaller writes cost the writer more in system calls than a neighbour gains.
pub const GRAIN_MIN: Bytes = Bytes::kib(64);
/// Larger writes are no faster.
pub const GRAIN_MAX: Bytes = Bytes::mib(1);

// The backlog.

/// Less than this share of the target waits, since it may yet be rewritten, deleted or merged.
pub const DUE_SHARE: f64 = 1.0 / 32.0;
/// Above this share of its allowance a backlog is full: its writer outruns the device.
pub const FULL_SHARE: f64 = 0.5;
/// Below this share of its allowance, with nothing due, the device has caught up with a job.
pub const CAUGHT_UP_SHARE: f64 = 0.125;
/// It has also caught up when nothing has been due for this long, which no busy writer allows.
pub const CAUGHT_UP_IDLE: Duration = Duration::from_millis(50);
/// A held writer's last call may pass the allowance by this much. More means that it is not held.
pub const ESCAPE_WINDOWS: f64 = 2.0;
/// A window that takes longer than this has met a full cache or a stall, and its writer must not
/// run free for all that time.
pub const LOOSE_WINDOWS: f64 = 2.0;
/// A sync may send this much at once, which a neighbour can hardly tell from pacing.
pub const SYNC_WINDOWS: f64 = 2.0;
/// However many jobs share the allowance, each may have one window going out and one filling.
pub const JOB_WINDOWS_MIN: f64 = 2.0;
/// A job counts as rewriting until it has not for this long: the life of a rewriter's backlog.
pub const REWRITE_MEMORY_TARGETS: u32 = 4;
/// The share of a rewriter's unplaced writes that counts. Most land on pages that count already.
pub const REWRITE_UNPLACED_SHARE: f64 = 0.125;
/// Before a planned sync the backlog shrinks at this share of the speed. The writer has the rest.
pub const COMMIT_APPROACH_SHARE: f64 = 0.5;
/// No wait is predicted to be longer than this, since the speed may be about to change.
pub const WAIT_MAX: Duration = Duration::from_secs(1);
/// And for this while no speed is known: about one short window.
pub const WAIT_UNMEASURED: Duration = Duration::from_millis(5);
/// A backlog is reported as out of control beyond this, and the next. Less is an ordinary overshoot.
pub const SHORTFALL_TARGETS: f64 = 2.0;
/// What a writer can put into memory before its file is found.
pub const SHORTFALL_SLACK: Bytes = Bytes::mib(32);
/// The backlog of a job whose windows are syncs: one going out, and one filling.
pub const SYNCED_WINDOWS: f64 = 2.0;
/// A larger one goes out file by file, as a sync would send all of it at once.
pub const SYNCED_WINDOWS_MAX: f64 = 4.0;
/// A sync may last this many windows. It is a chain of steps, and others get in between them.
pub const SYNCED_STRETCH: u64 = 3;

// Writers who did not ask.

/// Their backlog while others use the device: all that a closing sync can then put in anyone's way.
pub const COMPANY_WINDOWS: f64 = 3.0;
/// Two uses of the device that are closer than this are one, such as a commit of the journal.
pub const COMPANY_GAP_MIN: Duration = Duration::from_millis(150);
/// Two that are further apart are the file system's own housekeeping, which comes every 5 s.
pub const COMPANY_GAP_MAX: Duration = Duration::from_secs(3);
/// How long others count as present after that.
pub const COMPANY_MEMORY: Duration = Duration::from_secs(5);

// A volatile cache.

/// A flush costs nothing if it takes less than this share of a window, or than the next.
pub const FLUSH_FREE_SHARE: f64 = 0.25;
/// No neighbour minds this much.
pub const FLUSH_FREE_MIN: Duration = Duration::from_millis(1);
/// A slow flush outweighs this many quick ones, since a neighbour's may just have emptied the cache.
pub const FLUSH_EVIDENCE: u32 = 2;
/// This many quick ones in a row always end the flushing.
pub const FLUSH_EVIDENCE_MAX: u32 = 8;
/// Others are taken to be present for this long, which is what it takes to notice them.
pub const FLUSH_OPENING: Duration = Duration::from_millis(300);
/// The work that may be unflushed while nobody else writes. A newcomer waits that long, once.
pub const UNFLUSHED_ALONE: Duration = Duration::from_secs(1);
/// The work between two flushes of a disk on which they cost nothing starts at this, and doubles.
pub const FLUSH_TRIAL_MIN: Duration = Duration::from_millis(20);
/// Its limit. A large cache may show only once it is full.
pub const FLUSH_TRIAL_MAX: Duration = Duration::from_secs(30);

// Reads.

/// The kernel keeps two read-aheads on their way, and doubles them for a sequential reader.
pub const READ_AHEADS: f64 = 4.0;
/// What is read before its reader asks, so that neither it nor the disk waits for the other.
pub const READ_LEAD_WINDOWS: f64 = 8.0;

// Widening the window for the kernel hold.

/// Windows to wait after a change, for its effect to show.
pub const WIDENING_PATIENCE_WINDOWS: u32 = 4;
/// The backlog may stand at this multiple of its bound, as the speed estimate wavers that much.
pub const WIDENING_TOLERANCE: f64 = 1.1;
/// Growth of less than this over those windows is the rounding of writes, and not a trend.
pub const WIDENING_GROWTH_WINDOWS: f64 = 0.25;

// Pauses for neighbours.

/// The share of the device's time that others are offered when none is set. It is enough for a
/// light neighbour's commit, and the job hardly notices it.
pub const COURTESY_SHARE: f64 = 0.08;
/// Unused courtesy is saved up to this, for a neighbour who comes only now and then.
pub const COURTESY_SAVED_WINDOWS: f64 = 16.0;
/// How often to look at the queue in a courtesy pause: the gap between the requests of a commit.
pub const COURTESY_POLL: Duration = Duration::from_micros(200);
/// One quiet look can fall between two requests of a commit. More are idle time, lost to both sides.
pub const COURTESY_QUIET_POLLS: u32 = 2;
/// Under a share little is saved, or the job would stand still for long when a neighbour arrives.
pub const SHARE_SAVED_WINDOWS: f64 = 2.0;
/// How often to look at the queue under a share, whose pauses are long.
pub const SHARE_POLL: Duration = Duration::from_millis(1);
/// A long pause is looked at less often: each time that it has grown by this share.
pub const POLL_PAUSED_SHARE: f64 = 0.125;
/// A neighbour who is met in this many windows in a row is busy. Any other is done after one chain
/// of requests, and waiting for more would only leave the device idle.
pub const BUSY_STREAK_WINDOWS: u32 = 3;
/// The share of a busy device that goes to trickling a database's own pages.
pub const SPARE_SHARE: f64 = 0.02;
/// Two quiet looks outlast a busy neighbour's thinking between two commits.
pub const SHARE_QUIET_POLLS: u32 = 2;
/// A pause of fewer looks than this would end before it could be of use.
pub const PAUSE_POLLS_MIN: u32 = 2;
/// Others were squeezed if they waited through this share of the windows. A light neighbour on a
/// short window meets well under half.
pub const SQUEEZE_SHARE: f64 = 0.75;
/// A shorter job is over before anybody minds.
pub const SQUEEZE_TIME_MIN: Duration = Duration::from_secs(2);

// Free space.

/// What a writer can put into memory while the driver waits its turn for a processor.
pub const RESERVE_MIN: Bytes = Bytes::mib(32);
/// What it can write while the kernel frees a deleted file, for each byte of that file.
pub const RESERVE_PER_BYTE: f64 = 0.125;
/// The reserve is not paced, so it must stay a backlog that a slow disk can bear.
pub const RESERVE_MAX: Bytes = Bytes::mib(256);
/// What a writer can put into memory during the longest window.
pub const LOW_SPACE_MIN: Bytes = Bytes::mib(128);
/// Nobody writes this much between a delete and the close, however large the deleted file was.
pub const LOW_SPACE_MAX: Bytes = Bytes::mib(1024);

// NFS rounds.

/// Under a rate, a round holds this share of the target. Its rest takes the other part.
pub const ROUND_AT_RATE_SHARE: f64 = 0.5;
/// What may be written between two looks while the job has no large file open.
pub const ROUND_STRIDE: Bytes = Bytes::mib(2);
/// A backlog of this many rounds, and the next, means that only the commit can stop the writer.
pub const ROUND_ESCAPE_ROUNDS: f64 = 1.5;
/// How far a held writer's last calls may take it past the end of a round.
pub const ROUND_OVERSHOOT: Bytes = Bytes::mib(2);
/// Pieces that are spaced out by time go at this multiple of the speed, so that it can rise.
pub const ROUND_HASTE: f64 = 1.5;
