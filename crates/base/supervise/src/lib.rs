//! Running a command so that nobody can tell that this process stands between it and its caller: it
//! gets the same signals, descriptors and environment, and this process stops and ends as it does.
//!
//! This crate is internal to unstall. Its interface may change in any release.
#![doc(hidden)]

pub mod child;
pub mod signals;
pub mod witness;

use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};

use unstall_host::{Root, process};

use crate::child::{Child, Ending};
use crate::signals::{Reaction, Signals};
use crate::witness::Witness;

/// The shell's exit statuses for a command that could not be started.
pub const NOT_EXECUTABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;
/// How often to look for what no signal announces.
const TICK: Duration = Duration::from_millis(250);

/// Something that is drawn on the terminal while this process waits.
pub trait Progress {
    /// Whether it needs refreshing at all.
    fn is_enabled(&self) -> bool;
    fn refresh(&mut self);
    /// Gives the terminal back, before this process stops.
    fn hide(&mut self);
}

/// Passes signals on, and stops when the child does, until it ends.
pub fn stand_in(
    mut child: Child,
    mut witness: Option<Witness>,
    signals: &Signals,
    line: &mut impl Progress,
) -> Ending {
    let mut is_stop_asked = false;
    loop {
        if let Some(ending) = child.poll() {
            return ending;
        }
        // Elsewhere, whoever stopped the child alone will continue it alone.
        if child.is_stopped() && (is_stop_asked || child::is_in_foreground()) {
            line.hide();
            child.repeat_stop();
            is_stop_asked = false;
        }
        line.refresh();
        // No signal need announce a move to the foreground.
        let timeout = (line.is_enabled() || child.is_stopped()).then_some(TICK);
        let event = signals.next(timeout).filter(|event| event.signal != libc::SIGCHLD);
        let Some(event) = event else { continue };
        let is_witnessed = witness.as_mut().and_then(|witness| witness.shares(event).ok());
        if is_witnessed.is_none() {
            witness = None;
        }
        if event.is_for(child.id(), child.is_in_group(), is_witnessed == Some(true))
            && !event.is_overtaken()
        {
            child.signal(event.signal);
        }
        match event.reaction() {
            Reaction::Stop => is_stop_asked = true,
            Reaction::Continue => is_stop_asked = false,
            Reaction::End | Reaction::None => {}
        }
    }
}

/// Waits for `done`, which is given up for a signal that asks this process to end.
pub fn attend<T>(
    signals: &Signals,
    line: &mut impl Progress,
    mut done: impl FnMut() -> Option<T>,
) -> Result<T, i32> {
    loop {
        if let Some(result) = done() {
            return Ok(result);
        }
        line.refresh();
        let Some(event) = signals.next(Some(TICK / 2)) else { continue };
        match event.reaction() {
            Reaction::End => return Err(event.signal),
            Reaction::Stop => {
                line.hide();
                signals::suffer(event.signal);
            }
            Reaction::Continue | Reaction::None => {}
        }
    }
}

/// Waits for somebody else's process, which gets none of this one's signals.
pub fn follow(pid: u32, signals: &Signals, line: &mut impl Progress) -> Ending {
    let ended = || (!process::is_alive(&Root::live(), pid)).then_some(Ending::SUCCESS);
    attend(signals, line, ended).unwrap_or_else(Ending::Signal)
}

/// Does `work` on another thread, and gives it up for a signal that asks this process to end. Where
/// no thread can be started, it is done on this one.
pub fn interruptibly<T: Send + 'static>(
    signals: &Signals,
    line: &mut impl Progress,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, i32> {
    // What ended the command must not also cut this short.
    while signals.next(Some(Duration::ZERO)).is_some() {}
    let (give, take) = mpsc::channel::<Box<dyn FnOnce() -> T + Send>>();
    let (answer, answered) = mpsc::channel();
    let started = thread::Builder::new().name("ending".into()).spawn(move || {
        let Ok(work) = take.recv() else { return };
        // The receiver has gone only if the work was given up.
        if answer.send(panic::catch_unwind(panic::AssertUnwindSafe(work))).is_ok() {
            Signals::wake();
        }
    });
    if started.is_err() {
        return Ok(work());
    }
    if let Err(mpsc::SendError(work)) = give.send(Box::new(work)) {
        return Ok(work());
    }
    let result = attend(signals, line, || answered.try_recv().ok())?;
    Ok(result.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}
