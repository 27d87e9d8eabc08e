//! Whether a program would load the shim silently and behave as before.
//!
//! The loader complains on stderr about a library it cannot use, a sanitizer aborts unless it is
//! loaded first, and a static program would pass the variables on to children that nobody checked.
//! So the answer is yes only for an ordinary program of this machine's own glibc.

use core::ffi::CStr;

use crate::sys::{self, Fd, Status};

const LOADER: &[u8] = if cfg!(target_arch = "x86_64") {
    b"/lib64/ld-linux-x86-64.so.2\0"
} else {
    b"/lib/ld-linux-aarch64.so.1\0"
};
const INTOLERANT: [&[u8]; 5] = [b"libasan", b"libhwasan", b"liblsan", b"libtsan", b"libclang_rt"];
/// The kernel follows `#!` this many times.
const SCRIPT_DEPTH_MAX: usize = 4;
const PATH_BYTES_MAX: usize = 1024;

const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const PT_INTERP: u64 = 3;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;

/// Whether to preload the shim into `program`.
///
/// Given a `search` list in the form of `PATH`, a bare name is looked up as `execvp` would.
pub fn accepts_shim(program: &CStr, search: Option<&[u8]>) -> bool {
    let name = program.to_bytes();
    let Some(search) = search.filter(|_| !name.contains(&b'/')) else {
        return inspect(program, SCRIPT_DEPTH_MAX).is_some();
    };
    for folder in search.split(|&byte| byte == b':') {
        let mut buffer = [0; PATH_BYTES_MAX];
        let folder = if folder.is_empty() { b"." } else { folder };
        let Some(path) = concat(&mut buffer, [folder, b"/", name]) else { return false };
        if sys::is_executable(path) {
            return inspect(path, SCRIPT_DEPTH_MAX).is_some();
        }
    }
    false
}

/// Joins `parts` in a buffer of zeros, if they fit.
pub(crate) fn concat<'a>(buffer: &'a mut [u8], parts: [&[u8]; 3]) -> Option<&'a CStr> {
    let mut room = buffer.iter_mut();
    for byte in parts.into_iter().flatten() {
        *room.next()? = *byte;
    }
    let end = buffer.iter().position(|&byte| byte == 0)?;
    // SAFETY: the first zero is the last byte.
    Some(unsafe { CStr::from_bytes_with_nul_unchecked(buffer.get(..=end)?) })
}

fn inspect(path: &CStr, depth_left: usize) -> Option<()> {
    const SETUID_OR_SETGID: u16 = 0o6000;
    let path = path.as_ptr().cast();
    let status = Status::at(sys::AT_FDCWD, path, 0)?;
    (status.is_file() && status.mode & SETUID_OR_SETGID == 0).then_some(())?;
    let file = Fd::open(sys::AT_FDCWD, path, sys::O_RDONLY)?;
    let head: [u8; 256] = file.read(0)?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let mut words = line.split(|byte| b" \t\n\0".contains(byte));
        let mut buffer = [0; 256];
        let interpreter = concat(&mut buffer, [words.find(|word| !word.is_empty())?, b"", b""])?;
        return inspect(interpreter, depth_left.checked_sub(1)?);
    }
    inspect_elf(&file, &head)
}

/// The little-endian number of `size` bytes at `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    bytes.iter().skip(at).take(size).rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

fn inspect_elf(file: &Fd, head: &[u8]) -> Option<()> {
    (head.starts_with(b"\x7fELF\x02\x01") && number(head, 18, 2) == sys::ELF_MACHINE)
        .then_some(())?;
    let (table, count) = (number(head, 32, 8), number(head, 56, 2).min(64));
    let segments = |kind: u64| {
        (0..count)
            .filter_map(|index| file.read::<56>(table.wrapping_add(index * 56)))
            .filter(move |segment| number(segment, 0, 4) == kind)
            .map(|segment| [8, 16, 32].map(|at| number(&segment, at, 8)))
    };
    let [loader, ..] = segments(PT_INTERP).next()?;
    file.read::<32>(loader)?.starts_with(LOADER).then_some(())?;

    let [dynamic, ..] = segments(PT_DYNAMIC).next()?;
    let entries: [u8; 2048] = file.read(dynamic)?;
    let values = |tag: u64| {
        (0..entries.len() / 16)
            .map(|index| (number(&entries, index * 16, 8), number(&entries, index * 16 + 8, 8)))
            .take_while(|&(found, _)| found != 0)
            .filter_map(move |(found, value)| (found == tag).then_some(value))
    };
    let address = values(DT_STRTAB).next()?;
    let names = segments(PT_LOAD).find_map(|[offset, start, size]| {
        address.checked_sub(start).filter(|&into| into < size).map(|into| offset.wrapping_add(into))
    })?;
    for name in values(DT_NEEDED) {
        let name = file.read::<16>(names.wrapping_add(name))?;
        (!INTOLERANT.iter().any(|prefix| name.starts_with(prefix))).then_some(())?;
    }
    Some(())
}
