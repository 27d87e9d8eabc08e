//! An entry in JSON that is spread over many lines, as `jq` and log viewers show it. Pure.

use crate::format::Line;

/// What is longer is not an entry of a log.
const LENGTH_MAX: usize = 16 << 10;

#[derive(Default)]
pub struct Spread {
    /// Its lines so far, without their indentation. Empty if no entry is open.
    text: String,
    /// The numbers of its first line, and of the latest.
    first: u64,
    latest: u64,
    is_closed: bool,
}

impl Spread {
    /// Adds `line`, and returns the entry so far if the line is part of one.
    pub fn push(&mut self, line: &Line) -> Option<&str> {
        // A line that nobody claims is offered again, under the number of one before it.
        if line.number <= self.latest {
            return None;
        }
        let piece = line.full.trim_ascii_start();
        if piece == "{" {
            *self = Self { first: line.number, ..Self::default() };
        } else if self.text.is_empty() {
            return None;
        } else if self.is_closed
            || !piece.starts_with(['"', '}', ']'])
            || self.text.len() + piece.len() > LENGTH_MAX
        {
            self.text.clear();
            return None;
        }
        // Only the blank after a name goes, so that the entry reads as the program wrote it.
        self.text += &piece.replacen("\": ", "\":", 1);
        (self.latest, self.is_closed) = (line.number, piece.starts_with('}'));
        Some(&self.text)
    }

    /// The number of the entry's first line and its text, if its last line has been added.
    pub fn take_if_closed(&mut self) -> Option<(u64, String)> {
        self.is_closed.then(|| (self.first, std::mem::take(&mut self.text)))
    }
}
