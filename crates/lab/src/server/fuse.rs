//! The part of the FUSE protocol (`linux/fuse.h`) that a mount of one fixed-size file needs.

use rustix::io::Errno;
use unstall_core::Bytes;

/// The largest read or write. With its headers it fits the largest pipe that needs no privilege.
pub(super) const TRANSFER_MAX: usize = 512 << 10;
/// The start of a request: all that is needed of it, but for a write's data, which follows.
pub(super) const HEAD_LEN: usize = 80;

const HEADER_LEN: usize = 40;

/// What the kernel asks for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Call {
    Init,
    GetAttr,
    Open,
    StatFs,
    Read {
        offset: u64,
        len: Bytes,
    },
    Write {
        offset: u64,
        len: Bytes,
    },
    Fsync,
    /// A discard or a write of zeroes.
    Zero {
        offset: u64,
        len: Bytes,
    },
    /// Needs only an empty reply.
    Close,
    /// Must get no reply.
    Notice,
    Unsupported,
}

/// The id and meaning of a request from its head, or `None` if it is cut short.
pub(super) fn parse(request: &[u8]) -> Option<(u64, Call)> {
    let body = request.get(HEADER_LEN..)?;
    let call = match u32_at(request, 4)? {
        3 => Call::GetAttr,
        14 => Call::Open,
        15 => Call::Read { offset: u64_at(body, 8)?, len: Bytes(u32_at(body, 16)?.into()) },
        16 => Call::Write { offset: u64_at(body, 8)?, len: Bytes(u32_at(body, 16)?.into()) },
        17 => Call::StatFs,
        20 => Call::Fsync,
        26 => Call::Init,
        43 => Call::Zero { offset: u64_at(body, 8)?, len: Bytes(u64_at(body, 16)?) },
        18 | 25 | 38 => Call::Close, // RELEASE, FLUSH, DESTROY
        2 | 36 | 42 => Call::Notice, // FORGET, INTERRUPT, BATCH_FORGET
        _ => Call::Unsupported,
    };
    Some((u64_at(request, 8)?, call))
}

/// The header of the reply to request `id`, given the length of its body or its error.
pub(super) fn header(id: u64, body_len: Result<usize, Errno>) -> Vec<u8> {
    let len = 16 + body_len.unwrap_or(0) as u32;
    let error = body_len.err().map_or(0, |errno| -errno.raw_os_error());
    record(16, &[(0, &len.to_ne_bytes()), (4, &error.to_ne_bytes()), (8, &id.to_ne_bytes())])
}

/// `fuse_init_out`. Asynchronous direct I/O lets the loop device keep many requests in flight.
pub(super) fn init() -> Vec<u8> {
    const ASYNC_READ: u32 = 1;
    const BIG_WRITES: u32 = 1 << 5;
    const ASYNC_DIO: u32 = 1 << 15;
    const MAX_PAGES: u32 = 1 << 22;
    // Above anything that the loop device's queue can hold, so that FUSE never holds one back.
    const IN_FLIGHT_MAX: u16 = 4096;
    let (major, minor) = (7u32, 31u32);
    let pages = (TRANSFER_MAX / rustix::param::page_size()) as u16;
    record(
        64,
        &[
            (0, &major.to_ne_bytes()),
            (4, &minor.to_ne_bytes()),
            (12, &(ASYNC_READ | BIG_WRITES | ASYNC_DIO | MAX_PAGES).to_ne_bytes()),
            (16, &IN_FLIGHT_MAX.to_ne_bytes()),
            (18, &IN_FLIGHT_MAX.to_ne_bytes()),
            (20, &(TRANSFER_MAX as u32).to_ne_bytes()),
            (28, &pages.to_ne_bytes()),
        ],
    )
}

/// `fuse_attr_out` for a regular file that never changes size.
pub(super) fn attributes(size: Bytes) -> Vec<u8> {
    let (valid_s, inode, mode, links) = (u64::from(u32::MAX), 1u64, 0o100_600u32, 1u32);
    record(
        104,
        &[
            (0, &valid_s.to_ne_bytes()),
            (16, &inode.to_ne_bytes()),
            (24, &size.0.to_ne_bytes()),
            (76, &mode.to_ne_bytes()),
            (80, &links.to_ne_bytes()),
        ],
    )
}

/// `fuse_open_out`, bypassing the page cache.
pub(super) fn opened() -> Vec<u8> {
    const DIRECT_IO: u32 = 1;
    record(16, &[(8, &DIRECT_IO.to_ne_bytes())])
}

/// `fuse_statfs_out`. The loop device takes its discard granularity from the block size.
pub(super) fn statfs() -> Vec<u8> {
    record(80, &[(40, &4096u32.to_ne_bytes())])
}

/// `fuse_write_out`.
pub(super) fn written(len: Bytes) -> Vec<u8> {
    record(8, &[(0, &(len.0 as u32).to_ne_bytes())])
}

/// A structure of `len` bytes that is zero but for `fields`, each given with its offset.
fn record(len: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for (offset, field) in fields {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_parses_unless_it_is_cut_short() {
        let request = record(
            HEAD_LEN,
            &[
                (4, &16u32.to_ne_bytes()),
                (8, &7u64.to_ne_bytes()),
                (48, &512u64.to_ne_bytes()),
                (56, &4u32.to_ne_bytes()),
            ],
        );
        assert_eq!(parse(&request), Some((7, Call::Write { offset: 512, len: Bytes(4) })));
        assert!((0..60).all(|len| parse(&request[..len]).is_none()));
    }
}
