//! TCP segments, put in order.
//!
//! A segment that comes early is held, unless all that is missing before it is payload. The gap is
//! given up once the peer acknowledges it, which shows that only the capture lost it, or when too
//! much is held.

use std::collections::{BTreeMap, HashMap};

use super::packet::Segment;
use super::records::Records;
use super::rpc::Message;
use super::{Flow, Seen, median_age};

/// When there are this many, the half that has been quiet longest is dropped.
const STREAMS_MAX: usize = 16_384;
/// The bytes that all streams together may hold.
const HELD_MAX: usize = 32 << 20;
/// What holding a segment costs beside its data.
const HELD_OVERHEAD: usize = 128;
/// A segment that is this far behind belongs to a new connection between the same sockets.
const BEHIND_MAX: i64 = 128 << 20;

/// Is given each message.
pub type Tell<'a> = dyn FnMut(Flow, Seen, Message) + 'a;

#[derive(Default)]
pub struct Streams {
    all: HashMap<Flow, Stream>,
    held_bytes: usize,
}

impl Streams {
    pub fn add(&mut self, flow: Flow, seen: Seen, segment: &Segment, tell: &mut Tell) {
        // First, so that a call that was held is told before its reply.
        if let Some(sequence) = segment.acknowledged.filter(|_| self.held_bytes > 0)
            && let Some(peer) = self.all.get_mut(&flow.reversed())
        {
            self.held_bytes -= peer.release(peer.place(sequence), tell);
        }
        if segment.length == 0 && !segment.is_syn {
            return;
        }
        if self.all.len() >= STREAMS_MAX {
            self.close(median_age(&self.all, |stream| stream.latest), tell);
        }
        let stream = self.all.entry(flow).or_insert_with(|| Stream::new(flow, segment));
        if segment.is_syn || stream.place(segment.sequence) < stream.next - BEHIND_MAX {
            self.held_bytes -= stream.release(i64::MAX, tell);
            *stream = Stream::new(flow, segment);
        }
        stream.latest = seen.packet;
        let start = stream.place(segment.sequence);
        if stream.can_reach(start) {
            stream.take(start, seen, segment.data, segment.length, tell);
        } else if stream.held.get(&start).is_none_or(|held| held.length < segment.length) {
            let held = Held { seen, data: segment.data.into(), length: segment.length };
            self.held_bytes += held.cost();
            self.held_bytes -= stream.held.insert(start, held).map_or(0, |old| old.cost());
        }
        let given_up = if self.held_bytes > HELD_MAX { i64::MAX } else { i64::MIN };
        self.held_bytes -= stream.release(given_up, tell);
    }

    pub fn finish(mut self, tell: &mut Tell) {
        self.close(u64::MAX, tell);
    }

    /// Drops the streams that have been quiet since `packet`.
    fn close(&mut self, packet: u64, tell: &mut Tell) {
        let mut quiet: Vec<_> = self.all.extract_if(|_, stream| stream.latest <= packet).collect();
        quiet.sort_by_key(|(_, stream)| stream.latest);
        for (_, mut stream) in quiet {
            self.held_bytes -= stream.release(i64::MAX, tell);
            stream.records.skip(usize::MAX, &mut |seen, message| tell(stream.flow, seen, message));
        }
    }
}

struct Held {
    seen: Seen,
    data: Box<[u8]>,
    length: usize,
}

impl Held {
    fn cost(&self) -> usize {
        self.data.len() + HELD_OVERHEAD
    }
}

/// One direction of a connection. A place in it is a sequence number that does not wrap.
struct Stream {
    flow: Flow,
    next: i64,
    held: BTreeMap<i64, Held>,
    records: Records,
    /// The number of its last packet.
    latest: u64,
}

impl Stream {
    fn new(flow: Flow, first: &Segment) -> Self {
        let records = Records::new(first.is_syn);
        Self { flow, next: first.sequence.into(), held: BTreeMap::new(), records, latest: 0 }
    }

    fn place(&self, sequence: u32) -> i64 {
        self.next + i64::from(sequence.wrapping_sub(self.next as u32).cast_signed())
    }

    /// Whether nothing that matters is missing before `place`.
    fn can_reach(&self, place: i64) -> bool {
        place <= self.next + self.records.unwanted() as i64
    }

    /// Passes on what is new in a segment.
    fn take(&mut self, start: i64, seen: Seen, data: &[u8], length: usize, tell: &mut Tell) {
        let (flow, end) = (self.flow, start + length as i64);
        if end <= self.next {
            return;
        }
        let tell = &mut |seen, message: Message| tell(flow, seen, message);
        self.records.skip((start - self.next).max(0) as usize, tell);
        let known = (self.next - start).max(0) as usize;
        self.records.feed(seen, data.get(known..).unwrap_or_default(), tell);
        self.records.skip(length.saturating_sub(known.max(data.len())), tell);
        self.next = end;
    }

    /// Takes what is held, as far as the gaps end by `given_up`. Returns the bytes freed.
    fn release(&mut self, given_up: i64, tell: &mut Tell) -> usize {
        let mut freed = 0;
        while self.held.keys().next().is_some_and(|at| *at <= given_up || self.can_reach(*at))
            && let Some((start, held)) = self.held.pop_first()
        {
            self.take(start, held.seen, &held.data, held.length, tell);
            freed += held.cost();
        }
        freed
    }
}
