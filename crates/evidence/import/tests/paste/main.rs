//! The frame of the importer, and the formats of procps and /proc.
#![allow(clippy::unwrap_used)]

mod clocks;
mod files;
mod formats;
mod nfs;
mod resaved;
mod tools;
mod untidy;

use std::time::Duration;

use unstall_import::{Options, read_from};
use unstall_timeline::{HostTick, Time, Timeline};

const VMSTAT: &str = "\
procs -----------memory---------- ---swap-- -----io---- -system-- ------cpu-----
 r  b   swpd   free   buff  cache   si   so    bi    bo   in   cs us sy id wa st
 1  0      0 812340  20480 512000    0    0    31    57  120  240  2  1 96  1  0
 0  2      0 412340  20480 912000    0    0     4 65536  900 1800  1  9 50 40  0
 0  4      0 112340  20480 999000    0    0     0     0  300  410  0  1 10 88  1
";

fn read(text: impl AsRef<[u8]>) -> Timeline {
    read_with(text, &Options::default())
}

fn read_with(text: impl AsRef<[u8]>, options: &Options) -> Timeline {
    read_from("paste", text.as_ref(), options).unwrap()
}

fn values(timeline: &Timeline) -> Vec<(Duration, HostTick)> {
    timeline.ticks.iter().map(|tick| (tick.interval, tick.host)).collect()
}

fn times(timeline: &Timeline) -> Vec<String> {
    let clock = unstall_text::Clock::new(Some(0));
    timeline.ticks.iter().map(|tick| tick.time).map(|Time(ms)| clock.date_time(ms)).collect()
}

fn says(timeline: &Timeline, words: &str) -> bool {
    timeline.notes.iter().any(|note| note.text.contains(words))
}

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    text.lines().enumerate().map(|(at, line)| change(at, line) + "\n").collect()
}
