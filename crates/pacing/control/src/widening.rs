//! Widening the window until the kernel hold is tight enough.
//!
//! The kernel hold lets a writer through once per window. One whose writes are larger than the
//! window still gains on the device, so the window has to grow to match them.

use unstall_core::Bytes;

use crate::tunables::{FULL_SHARE, WIDENING_GROWTH_WINDOWS, WIDENING_PATIENCE_WINDOWS};

#[derive(Clone, Copy, Debug, Default)]
pub struct Widening {
    doublings: u32,
    /// The backlog when the present run of windows over the bound began, and their number.
    run: Option<(Bytes, u32)>,
    /// The widest window did not hold either, so neighbours get the narrow one back.
    has_failed: bool,
}

impl Widening {
    pub fn apply(&self, window: Bytes) -> Bytes {
        Bytes(window.0 << self.doublings)
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Notes the backlog before a window. `widest` bounds the widened `window`.
    pub fn record(&mut self, backlog: Bytes, bound: Bytes, window: Bytes, widest: Bytes) {
        if backlog <= bound.scale(FULL_SHARE) {
            *self = Self { doublings: self.doublings.saturating_sub(1), ..Self::default() };
        }
        let (start, count) = self.run.unwrap_or((backlog, 0));
        self.run = (backlog > bound && !self.has_failed).then_some((start, count + 1));
        if self.run.is_some() && count >= WIDENING_PATIENCE_WINDOWS {
            self.run = Some((backlog, 1));
            if backlog > start + window.scale(WIDENING_GROWTH_WINDOWS) {
                self.doublings += 1;
                self.has_failed = self.apply(window) > widest;
            }
            if self.has_failed {
                self.doublings = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Bytes = Bytes::kib(256);

    /// The state and the backlog after a writer has got `leak(window)` through per window.
    fn run(leak: impl Fn(Bytes) -> Bytes) -> (Widening, Bytes) {
        let (mut widening, mut backlog) = (Widening::default(), Bytes::mib(40));
        for _ in 0..200 {
            let window = widening.apply(WINDOW);
            backlog = backlog + leak(window) - window;
            widening.record(backlog, Bytes::mib(40), WINDOW, Bytes::mib(4));
        }
        (widening, backlog)
    }

    #[test]
    fn the_window_grows_to_the_size_of_the_writes_and_no_further() {
        let (widening, backlog) = run(|_| Bytes::mib(1));
        assert_eq!(widening.apply(WINDOW), Bytes::mib(1));
        assert!(backlog < Bytes::mib(48), "{backlog}");
        assert_eq!(run(|_| WINDOW).0.apply(WINDOW), WINDOW);
    }

    #[test]
    fn a_writer_that_cannot_be_held_leaves_the_window_narrow() {
        let (widening, _) = run(|window| window.scale(20.0));
        assert!(widening.has_failed());
        assert_eq!(widening.apply(WINDOW), WINDOW);
    }
}
