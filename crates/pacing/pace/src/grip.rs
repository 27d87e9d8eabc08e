//! Making the kernel hold tight enough.
//!
//! The kernel hold lets a writer through once per window. One whose writes are larger than the
//! window still gains on the device, so the window has to grow to match them.

use unstall_core::Bytes;

/// Windows to wait after a change, for its effect to show.
const PATIENCE: u32 = 4;

/// How far the window is widened for the sake of the backlog.
#[derive(Debug, Default)]
pub struct Grip {
    doublings: u32,
    /// The backlog when the present run of windows began, and their number.
    run: Option<(Bytes, u32)>,
    /// The widest window did not hold either, so neighbours get the narrow one back.
    slipped: bool,
}

impl Grip {
    pub fn widen(&self, window: Bytes) -> Bytes {
        Bytes(window.0 << self.doublings)
    }

    pub fn has_slipped(&self) -> bool {
        self.slipped
    }

    /// Notes the backlog after a window. `widest` bounds the widened `window`.
    pub fn record(&mut self, backlog: Bytes, allowed: Bytes, window: Bytes, widest: Bytes) {
        if backlog <= allowed.scale(0.5) {
            *self = Self { doublings: self.doublings.saturating_sub(1), ..Self::default() };
        }
        let (start, count) = self.run.unwrap_or((backlog, 0));
        self.run = (backlog > allowed && !self.slipped).then_some((start, count + 1));
        if self.run.is_some() && count >= PATIENCE {
            self.run = Some((backlog, 1));
            if backlog > start + window.scale(0.25) {
                self.slipped = self.widen(window).scale(2.0) > widest;
                self.doublings = if self.slipped { 0 } else { self.doublings + 1 };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Bytes = Bytes::kib(256);

    /// The grip and the backlog after a writer has got `leak(window)` through per window.
    fn run(leak: impl Fn(Bytes) -> Bytes) -> (Grip, Bytes) {
        let (mut grip, mut backlog) = (Grip::default(), Bytes::mib(40));
        for _ in 0..200 {
            let window = grip.widen(WINDOW);
            backlog = backlog + leak(window) - window;
            grip.record(backlog, Bytes::mib(40), WINDOW, Bytes::mib(4));
        }
        (grip, backlog)
    }

    #[test]
    fn the_window_grows_to_the_size_of_the_writes_and_no_further() {
        let (grip, backlog) = run(|_| Bytes::mib(1));
        assert_eq!(grip.widen(WINDOW), Bytes::mib(1));
        assert!(backlog < Bytes::mib(48), "{backlog}");
        assert_eq!(run(|_| WINDOW).0.widen(WINDOW), WINDOW);
    }

    #[test]
    fn a_writer_that_cannot_be_held_leaves_the_window_narrow() {
        let (grip, _) = run(|window| window.scale(20.0));
        assert!(grip.has_slipped());
        assert_eq!(grip.widen(WINDOW), WINDOW);
    }
}
