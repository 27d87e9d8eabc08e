//! From a frame to its TCP segment or UDP datagram, however little of the payload was captured.
//!
//! Of a fragmented packet only the first fragment is read, since the head of its message is there.

use std::net::{IpAddr, SocketAddr};

use etherparse::{
    EtherType, IpNumber, Ipv6ExtensionSlice, LaxNetSlice, LaxSlicedPacket, TcpSlice, UdpSlice,
};

use super::Flow;
use super::file::Frame;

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

pub fn decode<'a>(frame: &Frame<'a>) -> Result<(Flow, Transport<'a>), Refusal> {
    let data = frame.data;
    let ip = |start: usize| LaxSlicedPacket::from_ip(data.get(start..)?).ok();
    let cooked = |kind: usize, end: usize| {
        let kind = EtherType(u16::from_be_bytes(*data.get(kind..)?.first_chunk()?));
        Some(LaxSlicedPacket::from_ether_type(kind, data.get(end..)?))
    };
    let packet = match frame.link {
        // BSD's loopback, in either byte order.
        0 | 108 => ip(4),
        1 => LaxSlicedPacket::from_ethernet(data).ok(),
        // Raw IP.
        12 | 14 | 101 | 228 | 229 => ip(0),
        // Linux's cooked captures, which `tcpdump -i any` makes.
        113 => cooked(14, 16),
        276 => cooked(0, 20),
        _ => return Err(Refusal::Link),
    };
    let uncaptured = frame.length.saturating_sub(data.len());
    packet.and_then(|packet| transport(&packet.net?, uncaptured)).ok_or(Refusal::Other)
}

/// etherparse finds no transport in a first fragment, so it is asked for that layer separately.
fn transport<'a>(net: &LaxNetSlice<'a>, uncaptured: usize) -> Option<(Flow, Transport<'a>)> {
    let (from, to, stated, is_first): (IpAddr, IpAddr, _, _) = match net {
        LaxNetSlice::Ipv4(ip) => {
            let (header, auth) = (ip.header(), ip.extensions().auth);
            let headers = header.slice().len() + auth.map_or(0, |auth| auth.slice().len());
            let stated = usize::from(header.total_len()).checked_sub(headers);
            let is_first = header.fragments_offset().value() == 0;
            (header.source_addr().into(), header.destination_addr().into(), stated, is_first)
        }
        LaxNetSlice::Ipv6(ip) => {
            let header = ip.header();
            let length = Some(usize::from(header.payload_length())).filter(|length| *length > 0);
            let stated = length.and_then(|all| all.checked_sub(ip.extensions().slice().len()));
            let is_first = ip.extensions().clone().into_iter().all(|extension| match extension {
                Ipv6ExtensionSlice::Fragment(fragment) => fragment.fragment_offset().value() == 0,
                _ => true,
            });
            (header.source_addr().into(), header.destination_addr().into(), stated, is_first)
        }
        LaxNetSlice::Arp(_) => return None,
    };
    let ip = net.ip_payload_ref().filter(|_| is_first)?;
    // A packet that the network card is yet to split may state no length.
    let length = stated.unwrap_or(ip.payload.len() + uncaptured);
    let (ports, transport) = match ip.ip_number {
        IpNumber::UDP => {
            let udp = UdpSlice::from_slice_lax(ip.payload).ok()?;
            ((udp.source_port(), udp.destination_port()), Transport::Udp(udp.payload()))
        }
        IpNumber::TCP => {
            let tcp = TcpSlice::from_slice(ip.payload).ok()?;
            let segment = Segment {
                sequence: tcp.sequence_number().wrapping_add(tcp.syn().into()),
                acknowledged: tcp.ack().then(|| tcp.acknowledgment_number()),
                is_syn: tcp.syn(),
                data: tcp.payload(),
                length: length.checked_sub(tcp.header_len())?,
            };
            ((tcp.source_port(), tcp.destination_port()), Transport::Tcp(segment))
        }
        _ => return None,
    };
    Some((
        Flow { from: SocketAddr::new(from, ports.0), to: SocketAddr::new(to, ports.1) },
        transport,
    ))
}
