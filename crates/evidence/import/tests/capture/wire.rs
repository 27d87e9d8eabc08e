//! RPC messages, the packets that carry them and the files that hold those.

/// 2024-03-01 12:00:00 UTC.
const NOON_S: u64 = 1_709_294_400;
pub const WRITE: u32 = 7;
pub const COMMIT: u32 = 21;

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

/// A call with the credentials of root, and the arguments of a WRITE or a COMMIT of `count` bytes.
pub fn call(xid: u32, version: u32, procedure: u32, count: u32) -> Vec<u8> {
    let head = words(&[xid, 0, 2, 100_003, version, procedure, 1, 20, 0, 0, 0, 0, 0, 0, 0]);
    let mut call = [head, words(&[8, 0xf11e, 1, 0, 0, count])].concat();
    if procedure == WRITE {
        call.extend(words(&[0, count]));
        // The byte that the search for a record stops at.
        call.resize(call.len() + count as usize, 0x80);
    }
    call
}

/// The reply to a WRITE of `count` bytes. It does for other calls too.
pub fn reply(xid: u32, status: u32, count: u32) -> Vec<u8> {
    [&[xid, 1, 0, 0, 0, 0, status, 0, 1][..], &[0; 21], &[count, 0, 9, 9]].map(words).concat()
}

/// `message` with its marks, in fragments of `size`.
pub fn record(message: &[u8], size: usize) -> Vec<u8> {
    let last = message.len().div_ceil(size) - 1;
    let marked = message.chunks(size).enumerate().map(|(at, fragment)| {
        [&words(&[u32::from(at == last) << 31 | fragment.len() as u32]), fragment].concat()
    });
    marked.collect::<Vec<_>>().concat()
}

/// A TCP segment or a UDP datagram, with its header.
#[derive(Clone, Debug)]
pub struct Packet {
    pub ms: u64,
    pub is_reply: bool,
    pub protocol: u8,
    /// Its offset and whether more follow, if it is an IP fragment.
    pub fragment: Option<(u16, bool)>,
    pub bytes: Vec<u8>,
}

/// What a client and a server send each other.
pub struct Talk {
    pub packets: Vec<Packet>,
    pub ms: u64,
    pub port: u32,
    /// The client's next sequence number, and the server's.
    pub next: [u32; 2],
    pub segment: usize,
}

impl Talk {
    /// Sequence numbers wrap early on.
    pub fn new(segment: usize) -> Self {
        Self { packets: Vec::new(), ms: 0, port: 700, next: [u32::MAX - 5000, 7], segment }
    }

    fn ports(&self, is_reply: bool) -> u32 {
        (self.port << 16 | 2049).rotate_left(if is_reply { 16 } else { 0 })
    }

    fn push_segment(&mut self, is_reply: bool, flags: u32, data: &[u8]) {
        let [own, peer] = [is_reply, !is_reply].map(|side| self.next[usize::from(side)]);
        let head = words(&[self.ports(is_reply), own, peer, 0x5000_ffff | flags << 16, 0]);
        self.next[usize::from(is_reply)] = own.wrapping_add(data.len() as u32 + (flags >> 1 & 1));
        let bytes = [&head, data].concat();
        self.packets.push(Packet { ms: self.ms, is_reply, protocol: 6, fragment: None, bytes });
    }

    pub fn connect(&mut self) {
        self.push_segment(false, 0x02, &[]);
        self.push_segment(true, 0x12, &[]);
    }

    pub fn stream(&mut self, is_reply: bool, bytes: &[u8]) {
        bytes.chunks(self.segment).for_each(|data| self.push_segment(is_reply, 0x10, data));
    }

    pub fn tcp(&mut self, is_reply: bool, message: &[u8]) {
        self.stream(is_reply, &record(message, usize::MAX));
    }

    pub fn udp(&mut self, is_reply: bool, message: &[u8]) {
        let head = words(&[self.ports(is_reply), (message.len() as u32 + 8) << 16]);
        let whole = [&head, message].concat();
        // The last fragment first, as some systems send them.
        for (at, piece) in whole.chunks(1400).enumerate().rev() {
            let fragment = Some((at as u16 * 1400, (at + 1) * 1400 < whole.len()));
            let bytes = piece.into();
            self.packets.push(Packet { ms: self.ms, is_reply, protocol: 17, fragment, bytes });
        }
    }
}

/// How packets are wrapped and captured.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub kind: u32,
    pub tags: usize,
    pub is_v6: bool,
    pub snap: usize,
}

pub const ETHERNET: Link = Link { kind: 1, tags: 0, is_v6: false, snap: usize::MAX };

impl Link {
    fn ip(self, packet: &Packet) -> Vec<u8> {
        let (from, to) = if packet.is_reply { (2, 1) } else { (1, 2) };
        let (offset, more) = packet.fragment.map_or((0, 0), |f| (f.0.into(), u32::from(f.1)));
        let (length, protocol) = (packet.bytes.len() as u32, u32::from(packet.protocol));
        let head = if self.is_v6 {
            let address = |host| [0x2001_0db8, 0, 0, host];
            let fixed = [6 << 28, (length + 8) << 16 | 44 << 8 | 64];
            let fragment = [protocol << 24 | offset | more, 1];
            [&fixed[..], &address(from), &address(to), &fragment].map(words).concat()
        } else {
            let (flags, net) = (more << 13 | offset >> 3, 0xc000_0200);
            words(&[0x4500_0014 + length, flags, 64 << 24 | protocol << 16, net + from, net + to])
        };
        [head, packet.bytes.clone()].concat()
    }

    /// What is captured of it, and its length on the wire.
    fn frame(self, packet: &Packet) -> (Vec<u8>, u32) {
        let ip: &[u8] = if self.is_v6 { &[0x86, 0xdd] } else { &[8, 0] };
        let kinds = [&[0x81, 0, 0, 5].repeat(self.tags), ip].concat();
        let head = match self.kind {
            0 => vec![2, 0, 0, 0],
            1 => [&[0; 12], &kinds[..]].concat(),
            113 => [&[0; 14], &kinds[..]].concat(),
            276 => [&kinds[..2], &[0; 18], &kinds[2..]].concat(),
            _ => Vec::new(),
        };
        // Ethernet pads short frames, and may keep their checksums.
        let mut frame = [head, self.ip(packet), vec![0; 4 * usize::from(self.kind == 1)]].concat();
        let length = frame.len() as u32;
        frame.truncate(self.snap);
        (frame, length)
    }

    /// Little-endian in microseconds, or big-endian in nanoseconds.
    pub fn pcap(self, packets: &[Packet], is_big: bool) -> Vec<u8> {
        let (magic, per_ms) = if is_big { (0xa1b2_3c4d, 1_000_000) } else { (0xa1b2_c3d4, 1000) };
        let mut file = ordered(&[magic, pair(2, 4, is_big), 0, 0, 1 << 18, self.kind], is_big);
        for packet in packets {
            let (frame, length) = self.frame(packet);
            let (seconds, part) = (NOON_S + packet.ms / 1000, packet.ms % 1000 * per_ms);
            file.extend(ordered(
                &[seconds as u32, part as u32, frame.len() as u32, length],
                is_big,
            ));
            file.extend(frame);
        }
        file
    }

    /// On the second of two interfaces, which counts in milliseconds.
    pub fn pcapng(self, packets: &[Packet], is_big: bool) -> Vec<u8> {
        self.pcapng_in(packets, is_big, false)
    }

    /// If `is_rare`: in the obsolete packet block, counting 2^-30 s from an offset.
    pub fn pcapng_in(self, packets: &[Packet], is_big: bool, is_rare: bool) -> Vec<u8> {
        let block = |kind, fields: &[u32], data: &[u8]| {
            let mut body = [&ordered(fields, is_big), data].concat();
            body.resize(body.len().next_multiple_of(4), 0);
            let length = body.len() as u32 + 12;
            [ordered(&[kind, length], is_big), body, ordered(&[length], is_big)].concat()
        };
        let offset = if is_big { NOON_S.to_be_bytes() } else { NOON_S.to_le_bytes() };
        let rare = [&[0x80 | 30, 0, 0, 0], &ordered(&[pair(14, 8, is_big)], is_big)[..], &offset];
        let options = if is_rare { rare.concat() } else { vec![3] };
        let mut blocks = vec![
            block(0x0a0d_0d0a, &[0x1a2b_3c4d, pair(1, 0, is_big), !0, !0], &[]),
            block(1, &[pair(147, 0, is_big), 0], &[]),
            block(1, &[pair(self.kind, 0, is_big), 0, pair(9, 1, is_big)], &options),
            block(4, &[0], &[]),
        ];
        blocks.extend(packets.iter().map(|packet| {
            let (frame, length) = self.frame(packet);
            let (kind, id, ticks) = match is_rare {
                true => (2, pair(1, 7, is_big), (packet.ms << 30).div_ceil(1000)),
                false => (6, 1, NOON_S * 1000 + packet.ms),
            };
            block(
                kind,
                &[id, (ticks >> 32) as u32, ticks as u32, frame.len() as u32, length],
                &frame,
            )
        }));
        blocks.concat()
    }
}

/// Two 16-bit fields as one word.
fn pair(first: u32, second: u32, is_big: bool) -> u32 {
    if is_big { first << 16 | second } else { second << 16 | first }
}

fn ordered(fields: &[u32], is_big: bool) -> Vec<u8> {
    fields.iter().flat_map(|w| if is_big { w.to_be_bytes() } else { w.to_le_bytes() }).collect()
}
