//! Packet captures that are built here, so that what they hold is known.
#![allow(clippy::unwrap_used)]

mod files;
mod traffic;
mod wire;

use unstall_import::{Options, read_from};
use unstall_timeline::{Capture, Timeline};

use crate::wire::{COMMIT, ETHERNET, Packet, Talk, WRITE, call, reply};

const SIZE: u32 = 4096;

/// Three rounds of five WRITEs that take 20 ms each, and a COMMIT that takes 1,250 ms.
fn stop_and_go(mut talk: Talk, send: impl Fn(&mut Talk, bool, &[u8])) -> Vec<Packet> {
    for xid in 1..=18 {
        let (procedure, ms) = if xid % 6 == 0 { (COMMIT, 1250) } else { (WRITE, 20) };
        send(&mut talk, false, &call(xid, 3, procedure, SIZE));
        talk.ms += ms;
        send(&mut talk, true, &reply(xid, 0, SIZE));
    }
    talk.packets
}

fn usual() -> Vec<Packet> {
    stop_and_go(Talk::new(1448), Talk::tcp)
}

fn read(file: &[u8]) -> Timeline {
    read_from("nfs.pcap", file, &Options::default()).unwrap()
}

fn refusal(file: &[u8]) -> String {
    read_from("nfs.pcap", file, &Options::default()).unwrap_err().to_string()
}

fn only(file: &[u8]) -> Capture {
    let [capture] = read(file).captures.try_into().unwrap();
    capture
}

fn capture(packets: &[Packet]) -> Capture {
    only(&ETHERNET.pcap(packets, false))
}

/// Without what depends on how the messages were carried.
fn gist(mut capture: Capture) -> Capture {
    capture.origin.line = 0;
    capture.commits.iter_mut().for_each(|commit| commit.origin.line = 0);
    Capture { client: [0; 4].into(), server: [0; 4].into(), ..capture }
}

fn says(timeline: &Timeline, words: &str) -> bool {
    timeline.notes.iter().any(|note| note.text.contains(words))
}
