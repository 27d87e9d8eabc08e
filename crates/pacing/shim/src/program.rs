//! Whether a program would load the shim silently and behave as before.
//!
//! The loader complains on stderr about a library it cannot use, a sanitizer aborts unless it is
//! loaded first, and a static program would pass the variables on to children that nobody checked.
//! So the answer is yes only for an ordinary program of this machine's own glibc.

use core::ffi::CStr;

use crate::sys::memory::Buffer;
use crate::sys::{self, Fd, Status};

const LOADER: &[u8] = if cfg!(target_arch = "x86_64") {
    b"/lib64/ld-linux-x86-64.so.2\0"
} else {
    b"/lib/ld-linux-aarch64.so.1\0"
};
const INTOLERANT: [&[u8]; 5] = [b"libasan", b"libhwasan", b"liblsan", b"libtsan", b"libclang_rt"];
/// The kernel follows `#!` this many times.
const SCRIPT_DEPTH_MAX: usize = 4;
pub(crate) const PATH_BYTES_MAX: usize = 1024;
/// As much of a file as the kernel reads to find `#!`.
const HEAD_BYTES: usize = 256;
const SEGMENTS_MAX: usize = 64;
const SEGMENT_BYTES: usize = 56;
const DYNAMIC_ENTRIES_MAX: usize = 128;
const DYNAMIC_ENTRY_BYTES: usize = 16;
/// Enough of a name to tell the loader, or a sanitizer.
const NAME_BYTES: usize = 32;

const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const PT_INTERP: u64 = 3;
const DT_NULL: u64 = 0;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;

/// Where a little-endian number lies in an ELF structure: its offset and its size.
type Field = (usize, usize);

const E_MACHINE: Field = (18, 2);
const E_PHOFF: Field = (32, 8);
const E_PHNUM: Field = (56, 2);
const P_TYPE: Field = (0, 4);
const P_OFFSET: Field = (8, 8);
const P_VADDR: Field = (16, 8);
const P_FILESZ: Field = (32, 8);
const D_TAG: Field = (0, 8);
const D_VAL: Field = (8, 8);

/// What is read of a program. It is mapped, because the caller's stack may be tiny.
#[repr(C)]
struct Scratch {
    path: [u8; PATH_BYTES_MAX],
    head: [u8; HEAD_BYTES],
    name: [u8; NAME_BYTES],
    segments: [[u8; SEGMENT_BYTES]; SEGMENTS_MAX],
    dynamic: [[u8; DYNAMIC_ENTRY_BYTES]; DYNAMIC_ENTRIES_MAX],
}

/// Whether to preload the shim into `program`.
///
/// Given a `search` list in the form of `PATH`, a bare name is looked up as `execvp` would.
pub fn accepts_shim(program: &CStr, search: Option<&[u8]>) -> bool {
    let name = program.to_bytes();
    accepts(|buffer| match search.filter(|_| !name.contains(&b'/')) {
        Some(search) => open(sys::AT_FDCWD, find(name, search, buffer)?),
        None => open(sys::AT_FDCWD, program),
    })
}

/// The same for `path` within the open `folder`. An empty path stands for the descriptor itself.
pub(crate) fn accepts_shim_at(folder: i32, path: &CStr) -> bool {
    accepts(|buffer| {
        // The descriptor may be one that cannot be read, so the file is opened again.
        open(folder, if path.is_empty() { sys::link_to(folder, buffer)? } else { path })
    })
}

/// Judges the file that `open_program` gives, which may use its argument to build a path.
fn accepts(open_program: impl FnOnce(&mut [u8]) -> Option<Fd>) -> bool {
    let Some(mut buffer) = Buffer::new(size_of::<Scratch>()) else { return false };
    // SAFETY: the buffer has that size, and the structure is made of bytes.
    let scratch = unsafe { &mut *buffer.bytes().as_mut_ptr().cast::<Scratch>() };
    open_program(&mut scratch.path).and_then(|file| inspect(file, scratch)).is_some()
}

/// The first executable file called `name` in the folders of `search`.
#[inline(never)]
pub(crate) fn find<'a>(name: &[u8], search: &[u8], buffer: &'a mut [u8]) -> Option<&'a CStr> {
    for folder in search.split(|&byte| byte == b':') {
        let folder = if folder.is_empty() { b"." } else { folder };
        if sys::is_executable(concat(buffer, &[folder, b"/", name])?) {
            return CStr::from_bytes_until_nul(buffer).ok();
        }
    }
    None
}

/// Joins `parts` in `buffer`, if they fit.
pub(crate) fn concat<'a>(buffer: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a CStr> {
    let mut room = buffer.iter_mut();
    for part in parts {
        for byte in *part {
            *room.next()? = *byte;
        }
    }
    *room.next()? = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Opens a regular file that gives no privileges.
#[inline(never)]
fn open(folder: i32, path: &CStr) -> Option<Fd> {
    const SETUID_OR_SETGID: u16 = 0o6000;
    let path = path.as_ptr().cast();
    let status = Status::at(folder, path, 0)?;
    (status.is_file() && status.mode & SETUID_OR_SETGID == 0).then_some(())?;
    Fd::open(folder, path, sys::O_RDONLY)
}

fn inspect(mut file: Fd, scratch: &mut Scratch) -> Option<()> {
    for _ in 0..=SCRIPT_DEPTH_MAX {
        let Some(line) = file.read(0, &mut scratch.head)?.strip_prefix(b"#!") else {
            return inspect_elf(&file, scratch);
        };
        let mut words = line.split(|byte| matches!(byte, b' ' | b'\t' | b'\n' | 0));
        let interpreter = concat(&mut scratch.path, &[words.find(|word| !word.is_empty())?])?;
        file = open(sys::AT_FDCWD, interpreter)?;
    }
    None
}

fn number(bytes: &[u8], (at, size): Field) -> u64 {
    bytes.iter().skip(at).take(size).rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

#[inline(never)]
fn inspect_elf(file: &Fd, scratch: &mut Scratch) -> Option<()> {
    let Scratch { head, name, segments, dynamic, .. } = scratch;
    (head.starts_with(b"\x7fELF\x02\x01") && number(head, E_MACHINE) == sys::ELF_MACHINE)
        .then_some(())?;
    let segments = segments.get_mut(..SEGMENTS_MAX.min(number(head, E_PHNUM) as usize))?;
    file.read(number(head, E_PHOFF), segments.as_flattened_mut())?;
    let of_type = |kind| segments.iter().filter(move |segment| number(*segment, P_TYPE) == kind);
    let loader = number(of_type(PT_INTERP).next()?, P_OFFSET);
    file.read(loader, name)?.starts_with(LOADER).then_some(())?;

    file.read(number(of_type(PT_DYNAMIC).next()?, P_OFFSET), dynamic.as_flattened_mut())?;
    let values = |tag: u64| {
        dynamic
            .iter()
            .map(|entry| (number(entry, D_TAG), number(entry, D_VAL)))
            .take_while(|&(found, _)| found != DT_NULL)
            .filter_map(move |(found, value)| (found == tag).then_some(value))
    };
    let address = values(DT_STRTAB).next()?;
    let names = of_type(PT_LOAD).find_map(|segment| {
        let into = address.checked_sub(number(segment, P_VADDR))?;
        (into < number(segment, P_FILESZ)).then(|| number(segment, P_OFFSET).wrapping_add(into))
    })?;
    for needed in values(DT_NEEDED) {
        let library = file.read(names.wrapping_add(needed), name)?;
        (!INTOLERANT.iter().any(|prefix| library.starts_with(prefix))).then_some(())?;
    }
    Some(())
}
