//! The line that shows an arm's progress on a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use unstall_bench::Sample;
use unstall_text::{clip, duration};

use crate::terminal;

const REDRAW: Duration = Duration::from_millis(250);
const BAR_CELLS: usize = 24;

/// Redraws one line on stderr, and erases it when dropped.
pub struct Progress {
    expected: Option<Duration>,
    visible: bool,
    drawn_at: Duration,
}

impl Progress {
    /// Draws only if `wanted`, and only on a terminal. The bar needs an `expected` length.
    pub fn new(expected: Option<Duration>, wanted: bool) -> Self {
        let visible = wanted && terminal::can_draw() && io::stderr().is_terminal();
        Self { expected, visible, drawn_at: Duration::ZERO }
    }

    pub fn show(&mut self, sample: Sample) {
        if self.visible && sample.at >= self.drawn_at + REDRAW {
            self.drawn_at = sample.at;
            let width = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
            let columns = usize::from(width).checked_sub(1).unwrap_or(79);
            draw(clip(&line(sample, self.expected), columns));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if !self.drawn_at.is_zero() {
            draw("");
        }
    }
}

fn draw(line: &str) {
    let _ = io::stderr().write_all(format!("\r{line}\x1b[K").as_bytes());
}

fn line(sample: Sample, expected: Option<Duration>) -> String {
    let bar =
        expected.map(|expected| terminal::bar(sample.at.div_duration_f64(expected), BAR_CELLS));
    format!("  {}{}, backlog {}", bar.unwrap_or_default(), duration(sample.at), sample.backlog)
}

#[cfg(test)]
mod tests {
    use unstall_core::Bytes;

    use super::*;

    #[test]
    fn the_bar_follows_the_estimate_and_stops_short_of_full() {
        let sample = Sample { at: Duration::from_secs(5), backlog: Bytes::mib(300) };
        let cells = |seconds| line(sample, Some(Duration::from_secs(seconds))).matches('#').count();
        assert_eq!([20, 1, 0].map(cells), [6, 23, 23]);
        assert_eq!(line(sample, None), "  5.0 s, backlog 300 MiB");
    }
}
