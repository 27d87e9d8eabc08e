//! From a frame to its TCP segment or UDP datagram, however little of the payload was captured.
//!
//! Of a fragmented packet only the first fragment is read, since the head of its message is there.

use std::net::{IpAddr, SocketAddr};

use super::Flow;
use super::file::Frame;

const TCP: u8 = 6;
const UDP: u8 = 17;

pub enum Transport<'a> {
    Tcp(Segment<'a>),
    Udp(&'a [u8]),
}

pub struct Segment<'a> {
    /// The sequence number of its first byte of payload.
    pub sequence: u32,
    pub acknowledged: Option<u32>,
    pub is_syn: bool,
    /// What was captured of the payload.
    pub data: &'a [u8],
    /// The payload's length on the wire.
    pub length: usize,
}

pub enum Refusal {
    /// The link type is unknown.
    Link,
    /// It is not the start of a TCP or UDP packet.
    Other,
}

/// What follows the IP headers.
struct Payload<'a> {
    from: IpAddr,
    to: IpAddr,
    protocol: u8,
    data: &'a [u8],
    length: usize,
}

pub fn decode<'a>(frame: &Frame<'a>) -> Result<(Flow, Transport<'a>), Refusal> {
    let start = match frame.link {
        // BSD's loopback, in either byte order.
        0 | 108 => Some(4),
        1 => after_tags(frame.data, 12, 14),
        // Raw IP.
        12 | 14 | 101 | 228 | 229 => Some(0),
        // Linux's cooked captures, which `tcpdump -i any` makes.
        113 => after_tags(frame.data, 14, 16),
        276 => after_tags(frame.data, 0, 20),
        _ => return Err(Refusal::Link),
    };
    let payload = start.and_then(|start| {
        let data = frame.data.get(start..)?;
        let length = frame.length.saturating_sub(start).max(data.len());
        match data.first()? >> 4 {
            4 => ipv4(data, length),
            6 => ipv6(data, length),
            _ => None,
        }
    });
    payload.and_then(transport).ok_or(Refusal::Other)
}

fn field<const N: usize>(data: &[u8], at: usize) -> Option<[u8; N]> {
    data.get(at..)?.first_chunk().copied()
}

fn short(data: &[u8], at: usize) -> Option<u16> {
    field(data, at).map(u16::from_be_bytes)
}

/// Where IP starts, past any VLAN tags, after a header that has its EtherType at `kind`.
fn after_tags(data: &[u8], mut kind: usize, mut end: usize) -> Option<usize> {
    loop {
        match short(data, kind)? {
            0x0800 | 0x86dd => return Some(end),
            0x8100 | 0x88a8 | 0x9100 => (kind, end) = (end + 2, end + 4),
            _ => return None,
        }
    }
}

/// A packet that the network card is yet to split may state no length.
fn total(stated: u16, before: usize, on_wire: usize) -> usize {
    if stated == 0 { on_wire } else { before + usize::from(stated) }
}

fn ipv4(data: &[u8], on_wire: usize) -> Option<Payload<'_>> {
    let header = usize::from(data.first()? & 0xf) * 4;
    let end = total(short(data, 2)?, 0, on_wire);
    if header < 20 || short(data, 6)? & 0x1fff != 0 {
        return None;
    }
    Some(Payload {
        from: field::<4>(data, 12)?.into(),
        to: field::<4>(data, 16)?.into(),
        protocol: *data.get(9)?,
        data: data.get(header..end.min(data.len()))?,
        length: end.checked_sub(header)?,
    })
}

fn ipv6(data: &[u8], on_wire: usize) -> Option<Payload<'_>> {
    let end = total(short(data, 4)?, 40, on_wire);
    let (mut protocol, mut header) = (*data.get(6)?, 40);
    while protocol != TCP && protocol != UDP {
        let [next, size] = field(data, header)?;
        header += match protocol {
            // Hop-by-hop options, routing and destination options.
            0 | 43 | 60 => (usize::from(size) + 1) * 8,
            // The first fragment.
            44 if short(data, header + 2)? >> 3 == 0 => 8,
            _ => return None,
        };
        protocol = next;
    }
    Some(Payload {
        from: field::<16>(data, 8)?.into(),
        to: field::<16>(data, 24)?.into(),
        protocol,
        data: data.get(header..end.min(data.len()))?,
        length: end.checked_sub(header)?,
    })
}

fn transport(payload: Payload<'_>) -> Option<(Flow, Transport<'_>)> {
    let data = payload.data;
    let from = SocketAddr::new(payload.from, short(data, 0)?);
    let to = SocketAddr::new(payload.to, short(data, 2)?);
    let transport = match payload.protocol {
        UDP => Transport::Udp(data.get(8..)?),
        TCP => {
            let [size, flags] = field(data, 12)?;
            let header = Some(usize::from(size >> 4) * 4).filter(|header| *header >= 20)?;
            let (is_syn, is_ack) = (flags & 0x02 != 0, flags & 0x10 != 0);
            Transport::Tcp(Segment {
                sequence: u32::from_be_bytes(field(data, 4)?).wrapping_add(is_syn.into()),
                acknowledged: field(data, 8).map(u32::from_be_bytes).filter(|_| is_ack),
                is_syn,
                data: data.get(header..).unwrap_or_default(),
                length: payload.length.checked_sub(header)?,
            })
        }
        _ => return None,
    };
    Some((Flow { from, to }, transport))
}
