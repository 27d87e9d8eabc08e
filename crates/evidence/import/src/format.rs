//! What a format implements.

use std::io::BufRead;

use crate::Problem;
use crate::sink::Sink;
use crate::stamp::Stamp;

/// An entry of [`formats::ALL`](crate::formats::ALL).
pub struct Kind {
    /// For [`Input::format`](unstall_timeline::Input::format).
    pub name: &'static str,
    /// For the list of what is understood. Empty if another entry speaks for it.
    pub description: &'static str,
    /// How it reads.
    pub reader: Reader,
}

/// The ways to read a file. A format that needs both registers twice, under one name.
pub enum Reader {
    /// Line by line, beside the other formats. One is made for each file.
    Lines(fn() -> Box<dyn Format>),
    /// All of it, alone. The first that detects a file gets it.
    Stream {
        /// Is given the first [`HEAD`] bytes, or all of a shorter file.
        detect: fn(&[u8]) -> bool,
        /// Is given the file from its start: unpacked, out of UTF-16, without a BOM.
        read: fn(&mut dyn BufRead, &mut Sink) -> Result<(), Problem>,
    },
}

/// How much of a file is seen before it is known how to read it.
pub const HEAD: usize = 64 << 10;

/// A line without mail quoting, colour codes, its line ending or trailing blanks.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// From 1.
    pub number: u64,
    /// All of it.
    pub full: &'a str,
    /// The date and time, or time of day, that it starts with.
    pub stamp: Option<Stamp>,
    /// What follows the stamp, without leading blanks. Empty if the line is only a stamp.
    pub text: &'a str,
}

/// A reader of lines.
pub trait Format {
    /// Takes in a line, and returns whether it is this format's.
    ///
    /// Whoever claimed the previous line is asked first, and then the rest in order. A line that
    /// nobody claims is offered again joined to the next, in case it was wrapped: so refuse a row
    /// that lacks columns, and keep your state when you refuse. Blank lines are not offered.
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool;

    /// Every format is told of a blank line.
    fn blank(&mut self, _sink: &mut Sink) {}

    /// Every format is told of a line that is only a time, such as `date` or `iostat -t` prints.
    /// Such a line is not offered.
    fn stamp(&mut self, _stamp: Stamp, _sink: &mut Sink) {}

    /// Every format is told the words of a pasted command, from the program's name on.
    fn command(&mut self, _words: &[&str], _sink: &mut Sink) {}

    /// The file has ended.
    fn finish(&mut self, _sink: &mut Sink) {}
}
