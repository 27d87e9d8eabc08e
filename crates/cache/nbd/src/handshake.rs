//! The fixed newstyle handshake, over any stream. There is one export, and every name means it.

use std::io::{self, Read, Write};

use unstall_core::Bytes;

use crate::wire::{PAYLOAD_MAX, take, violation};

const OPTION_MAGIC: &[u8; 8] = b"IHAVEOPT";
const REPLY_MAGIC: u64 = 0x0003_e889_0455_65a9;
const FIXED_NEWSTYLE: u16 = 1;
const NO_ZEROES: u16 = 1 << 1;

const OPT_EXPORT_NAME: u32 = 1;
const OPT_ABORT: u32 = 2;
const OPT_LIST: u32 = 3;
const OPT_INFO: u32 = 6;
const OPT_GO: u32 = 7;

const REP_ACK: u32 = 1;
const REP_SERVER: u32 = 2;
const REP_INFO: u32 = 3;
const REP_ERR_UNSUP: u32 = (1 << 31) + 1;
const REP_ERR_INVALID: u32 = (1 << 31) + 3;
const REP_ERR_TOO_BIG: u32 = (1 << 31) + 9;

const INFO_EXPORT: u16 = 0;
const INFO_BLOCK_SIZE: u16 = 3;

const HAS_FLAGS: u16 = 1;
const SEND_FLUSH: u16 = 1 << 2;
const SEND_FUA: u16 = 1 << 3;
const SEND_TRIM: u16 = 1 << 5;
const SEND_WRITE_ZEROES: u16 = 1 << 6;
const CAN_MULTI_CONN: u16 = 1 << 8;
const FEATURES: u16 =
    HAS_FLAGS | SEND_FLUSH | SEND_FUA | SEND_TRIM | SEND_WRITE_ZEROES | CAN_MULTI_CONN;

/// The smallest, the preferred and the largest request.
const BLOCK_SIZES: [u32; 3] = [1, 4096, PAYLOAD_MAX];
/// Room for the longest name that the protocol allows, and as much again.
const OPTION_LEN_MAX: u32 = 8192;

/// How a handshake ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Requests follow.
    Transmit,
    /// The client took its leave.
    Abort,
}

/// Offers a disk of `size` to the client on `stream`. Reads nothing beyond the handshake.
pub fn negotiate(stream: &mut (impl Read + Write), size: Bytes) -> io::Result<Outcome> {
    let offered = FIXED_NEWSTYLE | NO_ZEROES;
    stream.write_all(&[b"NBDMAGIC", OPTION_MAGIC, &offered.to_be_bytes()[..]].concat())?;
    let flags = u32::from_be_bytes(take(stream)?);
    if flags & !u32::from(offered) != 0 {
        return Err(violation("it sent unknown handshake flags"));
    }
    let export = [&size.0.to_be_bytes()[..], &FEATURES.to_be_bytes()].concat();
    loop {
        let (option, data) = read_option(stream)?;
        let mut reply = |kind, data: &[u8]| stream.write_all(&option_reply(option, kind, data));
        match (option, data) {
            (OPT_EXPORT_NAME, None) => return Err(violation("its export name is too long")),
            (OPT_EXPORT_NAME, Some(_)) => {
                let padding = if flags & u32::from(NO_ZEROES) == 0 { 124 } else { 0 };
                stream.write_all(&[export, vec![0; padding]].concat())?;
                return Ok(Outcome::Transmit);
            }
            (OPT_ABORT, _) => {
                // The client need not wait for this.
                let _ = reply(REP_ACK, &[]);
                return Ok(Outcome::Abort);
            }
            (OPT_LIST, Some(data)) if data.is_empty() => {
                reply(REP_SERVER, &0u32.to_be_bytes())?;
                reply(REP_ACK, &[])?;
            }
            (OPT_INFO | OPT_GO, Some(data)) if is_info_request(&data) => {
                let sizes = BLOCK_SIZES.map(u32::to_be_bytes);
                reply(REP_INFO, &[&INFO_EXPORT.to_be_bytes()[..], &export].concat())?;
                reply(REP_INFO, &[&INFO_BLOCK_SIZE.to_be_bytes(), sizes.as_flattened()].concat())?;
                reply(REP_ACK, &[])?;
                if option == OPT_GO {
                    return Ok(Outcome::Transmit);
                }
            }
            (OPT_INFO | OPT_GO, None) => reply(REP_ERR_TOO_BIG, b"the option is too long")?,
            (OPT_LIST | OPT_INFO | OPT_GO, _) => reply(REP_ERR_INVALID, b"malformed option")?,
            _ => reply(REP_ERR_UNSUP, &[])?,
        }
    }
}

/// An option's number, and its data unless that was too long to keep.
fn read_option(input: &mut impl Read) -> io::Result<(u32, Option<Vec<u8>>)> {
    if take(input)? != *OPTION_MAGIC {
        return Err(violation("an option has the wrong magic number"));
    }
    let option = u32::from_be_bytes(take(input)?);
    let len = u32::from_be_bytes(take(input)?);
    if len > OPTION_LEN_MAX {
        let skipped = io::copy(&mut input.take(len.into()), &mut io::sink())?;
        let is_whole = skipped == u64::from(len);
        return if is_whole {
            Ok((option, None))
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        };
    }
    let mut data = vec![0; len as usize];
    input.read_exact(&mut data)?;
    Ok((option, Some(data)))
}

/// Whether `data` is a counted name, then a counted list of 16-bit items, and nothing else.
fn is_info_request(data: &[u8]) -> bool {
    data.split_first_chunk()
        .and_then(|(len, rest)| rest.get(u32::from_be_bytes(*len) as usize..))
        .and_then(<[u8]>::split_first_chunk)
        .is_some_and(|(count, items)| items.len() == 2 * usize::from(u16::from_be_bytes(*count)))
}

fn option_reply(option: u32, kind: u32, data: &[u8]) -> Vec<u8> {
    let fields = [option, kind, data.len() as u32].map(u32::to_be_bytes);
    [&REPLY_MAGIC.to_be_bytes(), fields.as_flattened(), data].concat()
}
