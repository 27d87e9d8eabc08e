//! The two containers, pcap and pcapng, in either byte order.

use std::convert::Infallible;
use std::io::{self, BufRead, Read};
use std::time::Duration;

use pcap_parser::nom::{self, IResult, Needed};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{
    Block, EPB_MAGIC, IDB_MAGIC, InterfaceDescriptionBlock, PcapError, PcapHeader, SHB_MAGIC,
    parse_block_be, parse_block_le, parse_pcap_frame, parse_pcap_frame_be, parse_pcap_header,
    parse_sectionheaderblock, parse_unknownblock_be, parse_unknownblock_le,
};

/// No packet or block is this long, so a length past it is damage.
const BLOCK_MAX: usize = 16 << 20;
const INTERFACES_MAX: usize = 1 << 16;

/// pcap in microseconds and in nanoseconds.
const PCAP_MAGICS: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];
/// The same in either byte order.
const SECTION: [u8; 4] = SHB_MAGIC.to_le_bytes();
/// The block that held a packet before the enhanced one did.
const OLD_PACKET: u32 = 2;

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

/// Why reading stops before the end of the file, or at it.
enum Stop {
    End(End),
    Failed(io::Error),
}

const DAMAGED: Stop = Stop::End(End::Damaged);

type Parsed<'a, T> = IResult<&'a [u8], T, PcapError<&'a [u8]>>;

pub fn detect(head: &[u8]) -> bool {
    let has = |at: usize, magic: u32| {
        let word = head.get(at..at + 4);
        word == Some(&magic.to_le_bytes()) || word == Some(&magic.to_be_bytes())
    };
    PCAP_MAGICS.iter().any(|magic| has(0, *magic))
        || has(0, SHB_MAGIC) && has(8, pcap_parser::BOM_MAGIC)
}

/// Hands each frame to `each`.
pub fn read(source: &mut dyn BufRead, each: &mut dyn FnMut(Frame)) -> io::Result<End> {
    let read = if source.fill_buf()?.starts_with(&SECTION) { pcapng } else { pcap };
    let Err(stop) = read(source, each);
    match stop {
        Stop::End(end) => Ok(end),
        Stop::Failed(error) => Err(error),
    }
}

/// Reads into `block` as many bytes as `parse` asks for, and returns what it makes of them.
///
/// pcap-parser's own readers would replace the cause of a failed read with a bare `ReadError`.
fn next<T>(
    source: &mut dyn BufRead,
    block: &mut Vec<u8>,
    mut parse: impl FnMut(&[u8]) -> Parsed<T>,
) -> Result<T, Stop> {
    block.clear();
    loop {
        let more = match parse(block) {
            Ok((_, parsed)) => return Ok(parsed),
            Err(nom::Err::Incomplete(Needed::Size(more))) => more.get(),
            Err(_) => return Err(DAMAGED),
        };
        if more > BLOCK_MAX - block.len() {
            return Err(DAMAGED);
        }
        if source.take(more as u64).read_to_end(block).map_err(Stop::Failed)? < more {
            return Err(Stop::End(if block.is_empty() { End::Whole } else { End::CutShort }));
        }
    }
}

fn pcap(source: &mut dyn BufRead, each: &mut dyn FnMut(Frame)) -> Result<Infallible, Stop> {
    let mut block = Vec::new();
    let header: PcapHeader = next(source, &mut block, parse_pcap_header)?;
    let parse = if header.is_bigendian() { parse_pcap_frame_be } else { parse_pcap_frame };
    let tick = Duration::from_nanos(if header.is_nanosecond_precision() { 1 } else { 1000 });
    // The upper half describes checksums.
    let link = header.network.0 as u16;
    loop {
        let is_sound = next(source, &mut block, |bytes| {
            let (rest, packet) = parse(bytes)?;
            let at = Duration::from_secs(packet.ts_sec.into()) + tick * packet.ts_usec;
            let length = packet.origlen as usize;
            let is_sound = (1..=BLOCK_MAX).contains(&length);
            if is_sound {
                each(Frame { at, link, data: packet.data, length });
            }
            Ok((rest, is_sound))
        })?;
        if !is_sound {
            return Err(DAMAGED);
        }
    }
}

fn pcapng(source: &mut dyn BufRead, each: &mut dyn FnMut(Frame)) -> Result<Infallible, Stop> {
    let (mut is_big, mut interfaces, mut block) = (false, Vec::new(), Vec::new());
    loop {
        // Only a block of use is parsed further, so that a flaw in any other does no harm.
        let kind = next(source, &mut block, |bytes| {
            if bytes.starts_with(&SECTION) {
                let (rest, section) = parse_sectionheaderblock(bytes)?;
                is_big = section.big_endian();
                return Ok((rest, Some(SHB_MAGIC)));
            }
            let parse = if is_big { parse_unknownblock_be } else { parse_unknownblock_le };
            let (rest, unknown) = parse(bytes)?;
            let kind = if is_big { unknown.block_type.swap_bytes() } else { unknown.block_type };
            Ok((rest, (unknown.block_len1 == unknown.block_len2).then_some(kind)))
        })?;
        let kind = kind.ok_or(DAMAGED)?;
        match kind {
            SHB_MAGIC => {
                interfaces.clear();
                continue;
            }
            // pcap-parser lacks it. It differs only in sharing the interface's field with a count.
            OLD_PACKET => block[if is_big { 3 } else { 0 }] = EPB_MAGIC as u8,
            IDB_MAGIC | EPB_MAGIC => {}
            _ => continue,
        }
        let parse = if is_big { parse_block_be } else { parse_block_le };
        match parse(&block).map_err(|_| DAMAGED)?.1 {
            Block::InterfaceDescription(new) if interfaces.len() < INTERFACES_MAX => {
                interfaces.push(Interface::new(&new, is_big).ok_or(DAMAGED)?);
            }
            Block::EnhancedPacket(packet) => {
                let id = match kind {
                    OLD_PACKET if is_big => packet.if_id >> 16,
                    OLD_PACKET => packet.if_id & 0xffff,
                    _ => packet.if_id,
                };
                let length = Some(packet.origlen as usize).filter(|length| *length <= BLOCK_MAX);
                let (interface, length) = interfaces.get(id as usize).zip(length).ok_or(DAMAGED)?;
                let at = interface.time(u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low));
                each(Frame { at, link: interface.link, data: packet.packet_data(), length });
            }
            _ => {}
        }
    }
}

struct Interface {
    link: u16,
    ticks_per_s: u64,
    offset_s: i64,
}

impl Interface {
    /// pcap-parser 0.17 refuses every resolution that is a power of two, reads the offset as
    /// little-endian in any file, and cuts seconds to 32 bits. So times are worked out here.
    fn new(block: &InterfaceDescriptionBlock, is_big: bool) -> Option<Self> {
        let base: u64 = if block.if_tsresol & 0x80 == 0 { 10 } else { 2 };
        Some(Self {
            link: block.linktype.0 as u16,
            ticks_per_s: base.checked_pow((block.if_tsresol & 0x7f).into())?,
            offset_s: if is_big { block.if_tsoffset.swap_bytes() } else { block.if_tsoffset },
        })
    }

    fn time(&self, ticks: u64) -> Duration {
        let seconds = (ticks / self.ticks_per_s).saturating_add_signed(self.offset_s);
        let part = u128::from(ticks % self.ticks_per_s) * 1_000_000_000;
        Duration::new(seconds, (part / u128::from(self.ticks_per_s)) as u32)
    }
}
