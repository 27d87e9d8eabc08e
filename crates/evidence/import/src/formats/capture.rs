//! Packet captures of NFS.
//!
//! `file` yields frames, and `packet` finds TCP and UDP in them. `tcp` puts segments in order for
//! `records`, which keeps only the head of each message. `rpc` decodes those, `calls` pairs them,
//! and `session` sums them up. No payload is kept, and every table has a ceiling.

mod calls;
mod file;
mod packet;
mod records;
mod rpc;
mod session;
mod tcp;

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::net::SocketAddr;
use std::time::Duration;

use unstall_timeline::Time;

use self::calls::Calls;
use self::file::{End, Frame};
use self::packet::{Refusal, Transport};
use crate::Problem;
use crate::format::{Kind, Reader};
use crate::sink::Sink;

pub const KIND: Kind = Kind {
    name: "pcap",
    description: "packet captures of NFS: pcap and pcapng",
    reader: Reader::Stream { detect: file::detect, read },
};

/// A packet's place in the capture.
#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    /// From 1, as Wireshark counts.
    packet: u64,
    /// Since 1970.
    at: Duration,
}

fn time(at: Duration) -> Time {
    Time(0) + at
}

/// One direction between two sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Flow {
    from: SocketAddr,
    to: SocketAddr,
}

impl Flow {
    fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

/// The packet number that divides `table` into an older and a newer half.
fn median_age<K, V>(table: &HashMap<K, V>, packet: impl Fn(&V) -> u64) -> u64 {
    let mut packets: Vec<_> = table.values().map(packet).collect();
    packets.sort_unstable();
    packets.get(packets.len() / 2).copied().unwrap_or(0)
}

fn read(source: &mut dyn BufRead, sink: &mut Sink) -> Result<(), Problem> {
    let (mut streams, mut calls) = (tcp::Streams::default(), Calls::default());
    let (mut packets, mut truncated, mut unknown_links) = (0, 0_u64, BTreeSet::new());
    let mut tell = |flow, seen, message: rpc::Message| calls.add(flow, seen, &message);
    let end = file::read(source, &mut |frame: Frame| {
        packets += 1;
        truncated += u64::from(frame.data.len() < frame.length);
        let seen = Seen { packet: packets, at: frame.at };
        match packet::decode(&frame) {
            Ok((flow, Transport::Tcp(segment))) => streams.add(flow, seen, &segment, &mut tell),
            Ok((flow, Transport::Udp(data))) => {
                rpc::decode(data).into_iter().for_each(|message| tell(flow, seen, message));
            }
            Err(Refusal::Link) => drop(unknown_links.insert(frame.link)),
            Err(Refusal::Other) => {}
        }
    })?;
    streams.finish(&mut tell);

    let mut notes = Vec::new();
    match end {
        End::Whole => {}
        End::CutShort => notes.push(format!("The file is cut short after packet {packets}.")),
        End::Damaged => notes.push(format!("The file is damaged after packet {packets}.")),
    }
    if let Some(link) = unknown_links.first() {
        notes.push(format!("Packets of link type {link} are not understood."));
    }
    if truncated > 0 {
        notes.push(format!(
            "Packets are truncated ({truncated} of {packets}), which can hide calls; tcpdump -s 0 \
             keeps them whole."
        ));
    }
    if calls.is_empty() {
        let cause = format!("this capture shows no NFSv3 or NFSv4 call (packets read: {packets})");
        notes.insert(0, format!("{cause}."));
        return Err(Problem::Invalid(notes.join(" ").trim_end_matches('.').into()));
    }
    sink.set_absolute();
    sink.input().records = packets;
    for capture in calls.finish(sink.origin().input, &mut notes) {
        sink.capture(capture);
    }
    notes.into_iter().for_each(|text| sink.note(text));
    Ok(())
}
