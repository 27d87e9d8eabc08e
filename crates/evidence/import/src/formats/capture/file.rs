//! The two containers, pcap and pcapng, in either byte order.

use std::io::{self, BufRead, ErrorKind};
use std::time::Duration;

/// No packet or block is this long, so a length past it is damage.
const BLOCK_MAX: usize = 16 << 20;
const INTERFACES_MAX: usize = 1 << 16;

const PCAP_MICROSECONDS: u32 = 0xa1b2_c3d4;
const PCAP_NANOSECONDS: u32 = 0xa1b2_3c4d;
const BYTE_ORDER: u32 = 0x1a2b_3c4d;
const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OLD_PACKET: u32 = 2;
const PACKET: u32 = 6;
const OPTION_RESOLUTION: u16 = 9;
const OPTION_OFFSET: u16 = 14;

/// One packet, from its link-layer header on.
pub struct Frame<'a> {
    /// Since 1970.
    pub at: Duration,
    /// A `LINKTYPE_` number.
    pub link: u16,
    /// What was captured of it.
    pub data: &'a [u8],
    /// Its length on the wire.
    pub length: usize,
}

/// Why there are no more frames.
pub enum End {
    Whole,
    CutShort,
    Damaged,
}

#[derive(Clone, Copy)]
struct Order {
    is_big: bool,
}

impl Order {
    /// The order in which `bytes` have one of `magics` at `at`.
    fn of(bytes: &[u8], at: usize, magics: &[u32]) -> Option<Self> {
        let fits = |order: &Self| order.u32(bytes, at).is_some_and(|word| magics.contains(&word));
        [false, true].map(|is_big| Self { is_big }).into_iter().find(fits)
    }

    /// The field at `at`, least significant byte first.
    fn field<const N: usize>(self, bytes: &[u8], at: usize) -> Option<[u8; N]> {
        let mut field = *bytes.get(at..)?.first_chunk()?;
        if self.is_big {
            field.reverse();
        }
        Some(field)
    }

    fn u16(self, bytes: &[u8], at: usize) -> Option<u16> {
        self.field(bytes, at).map(u16::from_le_bytes)
    }

    fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        self.field(bytes, at).map(u32::from_le_bytes)
    }

    fn length(self, bytes: &[u8], at: usize) -> Option<usize> {
        self.u32(bytes, at).map(|length| length as usize).filter(|length| *length <= BLOCK_MAX)
    }
}

fn pcap_order(head: &[u8]) -> Option<Order> {
    Order::of(head, 0, &[PCAP_MICROSECONDS, PCAP_NANOSECONDS])
}

fn section_order(head: &[u8]) -> Option<Order> {
    Order::of(head, 0, &[SECTION]).and(Order::of(head, 8, &[BYTE_ORDER]))
}

pub fn detect(head: &[u8]) -> bool {
    pcap_order(head).or(section_order(head)).is_some()
}

/// Hands each frame to `each`.
pub fn read(source: &mut dyn BufRead, each: &mut dyn FnMut(Frame)) -> io::Result<End> {
    let mut head = [0; 12];
    let result = source.read_exact(&mut head).and_then(|()| match pcap_order(&head) {
        Some(order) => pcap(source, order, order.u32(&head, 0) == Some(PCAP_NANOSECONDS), each),
        None => pcapng(source, head, each),
    });
    match result {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(End::CutShort),
        other => other,
    }
}

/// The first `length` bytes of `buffer`, which only grows.
fn room(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    buffer.resize(length.max(buffer.len()), 0);
    &mut buffer[..length]
}

fn pcap(
    source: &mut dyn BufRead,
    order: Order,
    is_nanoseconds: bool,
    each: &mut dyn FnMut(Frame),
) -> io::Result<End> {
    let (mut rest, mut head, mut buffer) = ([0; 12], [0; 16], Vec::new());
    source.read_exact(&mut rest)?;
    // The upper half describes checksums.
    let link = order.u32(&rest, 8).unwrap_or(0) as u16;
    while !source.fill_buf()?.is_empty() {
        source.read_exact(&mut head)?;
        let (Some(kept), Some(length @ 1..)) = (order.length(&head, 8), order.length(&head, 12))
        else {
            return Ok(End::Damaged);
        };
        let data = room(&mut buffer, kept);
        source.read_exact(data)?;
        let [seconds, part] = [0, 4].map(|at| u64::from(order.u32(&head, at).unwrap_or(0)));
        let part = Duration::from_nanos(if is_nanoseconds { part } else { part * 1000 });
        each(Frame { at: Duration::from_secs(seconds) + part, link, data, length });
    }
    Ok(End::Whole)
}

/// `head` is the start of the first block. No block is shorter.
fn pcapng(
    source: &mut dyn BufRead,
    mut head: [u8; 12],
    each: &mut dyn FnMut(Frame),
) -> io::Result<End> {
    let (mut order, mut interfaces, mut buffer) = (Order { is_big: false }, Vec::new(), Vec::new());
    loop {
        if let Some(new) = section_order(&head) {
            order = new;
            interfaces.clear();
        }
        let Some(length @ 12..) = order.length(&head, 4) else { return Ok(End::Damaged) };
        let block = room(&mut buffer, length);
        block[..12].copy_from_slice(&head);
        source.read_exact(&mut block[12..])?;
        let body = &block[8..length - 4];
        let understood = match order.u32(block, 0) {
            _ if order.length(block, length - 4) != Some(length) => None,
            Some(INTERFACE) if interfaces.len() < INTERFACES_MAX => {
                Interface::new(order, body).map(|interface| interfaces.push(interface))
            }
            Some(kind @ (PACKET | OLD_PACKET)) => {
                frame(order, kind, body, &interfaces).map(&mut *each)
            }
            _ => Some(()),
        };
        if understood.is_none() {
            return Ok(End::Damaged);
        }
        if source.fill_buf()?.is_empty() {
            return Ok(End::Whole);
        }
        source.read_exact(&mut head)?;
    }
}

struct Interface {
    link: u16,
    ticks_per_s: u64,
    offset_s: i64,
}

impl Interface {
    fn new(order: Order, body: &[u8]) -> Option<Self> {
        let mut new = Self { link: order.u16(body, 0)?, ticks_per_s: 1_000_000, offset_s: 0 };
        let mut at = 8;
        while let Some((code @ 1.., length)) = order.u16(body, at).zip(order.u16(body, at + 2)) {
            match code {
                OPTION_RESOLUTION => {
                    let power = *body.get(at + 4)?;
                    let base: u64 = if power & 0x80 == 0 { 10 } else { 2 };
                    new.ticks_per_s = base.checked_pow((power & 0x7f).into())?;
                }
                OPTION_OFFSET => new.offset_s = i64::from_le_bytes(order.field(body, at + 4)?),
                _ => {}
            }
            at += 4 + usize::from(length).next_multiple_of(4);
        }
        Some(new)
    }

    fn time(&self, ticks: u64) -> Duration {
        let seconds = (ticks / self.ticks_per_s).saturating_add_signed(self.offset_s);
        let part = u128::from(ticks % self.ticks_per_s) * 1_000_000_000;
        Duration::new(seconds, (part / u128::from(self.ticks_per_s)) as u32)
    }
}

fn frame<'a>(order: Order, kind: u32, body: &'a [u8], all: &[Interface]) -> Option<Frame<'a>> {
    let id = if kind == PACKET { order.u32(body, 0)? } else { order.u16(body, 0)?.into() };
    let interface = all.get(id as usize)?;
    let ticks = u64::from(order.u32(body, 4)?) << 32 | u64::from(order.u32(body, 8)?);
    Some(Frame {
        at: interface.time(ticks),
        link: interface.link,
        data: body.get(20..20 + order.length(body, 12)?)?,
        length: order.length(body, 16)?,
    })
}
