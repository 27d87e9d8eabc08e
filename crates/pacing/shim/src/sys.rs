//! System calls made directly, which leaves `errno` alone and cannot re-enter the shim.

pub mod cache;
pub mod file_system;
pub mod memory;
pub mod robust;

use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;

pub const AT_FDCWD: i32 = -100;
pub const AT_SYMLINK_NOFOLLOW: usize = 0x100;
pub const AT_NO_AUTOMOUNT: usize = 0x800;
pub const AT_EMPTY_PATH: usize = 0x1000;
const AT_STATX_DONT_SYNC: usize = 0x4000;
pub const O_RDONLY: usize = 0;
pub const O_RDWR: usize = 2;
pub const O_PATH: usize = 0x20_0000;
const O_NONBLOCK: usize = 0x800;
const O_CLOEXEC: usize = 0x8_0000;
const CLOCK_MONOTONIC: usize = 1;
const FUTEX_WAIT: usize = 0;
const FUTEX_WAKE: usize = 1;

const fn by_processor(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

pub const O_DIRECT: usize = by_processor(0x4000, 0x1_0000);
pub const ELF_MACHINE: u64 = by_processor(62, 183) as u64;

const CLOCK_GETTIME: usize = by_processor(228, 113);
const CLOSE: usize = by_processor(3, 57);
const FACCESSAT: usize = by_processor(269, 48);
const FCNTL: usize = by_processor(72, 25);
const FUTEX: usize = by_processor(202, 98);
const GETCWD: usize = by_processor(79, 17);
const GETEGID: usize = by_processor(108, 177);
const GETEUID: usize = by_processor(107, 175);
const GETGID: usize = by_processor(104, 176);
const GETPID: usize = by_processor(39, 172);
const GETUID: usize = by_processor(102, 174);
const OPENAT: usize = by_processor(257, 56);
const PRCTL: usize = by_processor(157, 167);
const PREAD: usize = by_processor(17, 67);
const READLINKAT: usize = by_processor(267, 78);
const STATX: usize = by_processor(332, 291);

/// The result of system call `number`, or `None` if it failed.
///
/// # Safety
/// The arguments must be valid for that call.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused_variables))]
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Option<usize> {
    let arg = |at: usize| given.get(at).copied().unwrap_or(0);
    #[allow(unused_mut, unused_assignments)]
    let mut result = -1isize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the kernel's calling convention; the caller vouches for the arguments.
    unsafe {
        core::arch::asm!("syscall", inlateout("rax") number => result,
            in("rdi") arg(0), in("rsi") arg(1), in("rdx") arg(2),
            in("r10") arg(3), in("r8") arg(4), in("r9") arg(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        core::arch::asm!("svc 0", in("x8") number, inlateout("x0") arg(0) => result,
            in("x1") arg(1), in("x2") arg(2), in("x3") arg(3), in("x4") arg(4), in("x5") arg(5),
            options(nostack));
    }
    (!(-4095..0).contains(&result)).then_some(result as usize)
}

/// `struct statx`, as far as it is used.
#[repr(C)]
struct Statx {
    mask: u32,
    _block_size_to_attributes: [u32; 3],
    links: u32,
    _owner: [u32; 2],
    mode: u16,
    inode: u64,
    size: u64,
    _blocks_to_accessed: [u64; 4],
    born_s: i64,
    born_ns: u32,
    _changed_and_modified: [u64; 4],
    special: [u32; 2],
    device: [u32; 2],
    _rest: [u64; 14],
}

const _: () = assert!(size_of::<Statx>() == 256);

const S_IFMT: u16 = 0o170_000;
const S_IFREG: u16 = 0o100_000;
const S_IFBLK: u16 = 0o060_000;

/// What the shim keeps of a `struct statx`: little, since it lives on the program's stack.
#[derive(Default)]
pub struct Status {
    pub links: u32,
    pub mode: u16,
    pub inode: u64,
    pub size: u64,
    destination: u64,
    born: Option<i64>,
}

impl Status {
    /// Of an open file.
    pub fn of(fd: i32) -> Option<Self> {
        Self::at(fd, c"".as_ptr().cast(), AT_EMPTY_PATH)
    }

    /// Of a path. The kernel checks the pointer.
    ///
    /// Never inlined, so that the kernel's structure is on the stack only once, and only briefly.
    #[inline(never)]
    pub fn at(folder: i32, path: *const u8, flags: usize) -> Option<Self> {
        const BASIC_AND_BIRTH: usize = 0xb07;
        const STATX_BTIME: u32 = 0x800;
        let mut raw = MaybeUninit::<Statx>::uninit();
        let (flags, out) = (flags | AT_STATX_DONT_SYNC, raw.as_mut_ptr() as usize);
        // SAFETY: `out` has the size of the kernel's structure, all of which a success fills.
        let raw = unsafe {
            call(STATX, [folder as usize, path as usize, flags, BASIC_AND_BIRTH, out])?;
            raw.assume_init_ref()
        };
        let [major, minor] = if raw.mode & S_IFMT == S_IFBLK { raw.special } else { raw.device };
        let born = raw.born_s.wrapping_mul(1_000_000_000).wrapping_add(raw.born_ns.into());
        Some(Self {
            links: raw.links,
            mode: raw.mode,
            inode: raw.inode,
            size: raw.size,
            destination: pack_device((major, minor)),
            born: (raw.mask & STATX_BTIME != 0).then_some(born),
        })
    }

    pub fn is_file(&self) -> bool {
        self.mode & S_IFMT == S_IFREG
    }

    /// Whether its file system is numbered after a block device, as all its files then are.
    pub fn has_block_number(&self) -> bool {
        self.destination() >> 32 != 0
    }

    pub fn is_block_device(&self) -> bool {
        self.mode & S_IFMT == S_IFBLK
    }

    /// The device that writes to this file go to: the major number above the minor.
    pub fn destination(&self) -> u64 {
        self.destination
    }

    /// When the file was created, in nanoseconds since 1970, if the file system knows.
    pub fn born(&self) -> Option<i64> {
        self.born
    }
}

/// A descriptor that the shim opened, and closes before it returns to the program.
pub struct Fd(pub i32);

impl Fd {
    /// The kernel checks the pointer.
    pub fn open(folder: i32, path: *const u8, flags: usize) -> Option<Self> {
        let flags = flags | O_CLOEXEC | O_NONBLOCK;
        // SAFETY: the call writes no memory.
        unsafe { call(OPENAT, [folder as usize, path as usize, flags]) }.map(|fd| Self(fd as i32))
    }

    /// Fills `bytes` from `offset` on, with zeros past the end of the file.
    pub fn read<'a>(&self, offset: u64, bytes: &'a mut [u8]) -> Option<&'a [u8]> {
        let args = [self.0 as usize, bytes.as_mut_ptr() as usize, bytes.len(), offset as usize];
        // SAFETY: the buffer has that length.
        let count = unsafe { call(PREAD, args) }?;
        bytes.get_mut(count..)?.fill(0);
        Some(bytes)
    }

    /// Maps the first `length` bytes, shared and writable, for the life of the process.
    pub fn map(&self, length: usize) -> Option<usize> {
        memory::Mapping::shared(self.0, length).map(memory::Mapping::keep)
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { call(CLOSE, [self.0 as usize]) };
    }
}

/// The flags that `fd` was opened with.
pub fn open_flags(fd: i32) -> Option<usize> {
    const F_GETFL: usize = 3;
    // SAFETY: the call touches no memory.
    unsafe { call(FCNTL, [fd as usize, F_GETFL]) }
}

pub fn is_executable(path: &CStr) -> bool {
    const X_OK: usize = 1;
    // SAFETY: the call writes no memory.
    unsafe { call(FACCESSAT, [AT_FDCWD as usize, path.as_ptr() as usize, X_OK]) }.is_some()
}

/// The path in /proc that leads to the file `fd`, if it fits in `buffer`.
pub fn link_to(fd: i32, buffer: &mut [u8]) -> Option<&CStr> {
    const FOLDER: &[u8; 14] = b"/proc/self/fd/";
    let mut rest = u32::try_from(fd).ok()?;
    let digits = rest.checked_ilog10().unwrap_or(0) as usize + 1;
    let (folder, number) = buffer.split_first_chunk_mut()?;
    *folder = *FOLDER;
    *number.get_mut(digits)? = 0;
    for digit in number.get_mut(..digits)?.iter_mut().rev() {
        *digit = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Writes the path of `fd` to `out`, and returns its length if it fits.
///
/// # Safety
/// `out` must be writable for `room` bytes.
pub unsafe fn path_of(fd: i32, out: *mut u8, room: usize) -> Option<usize> {
    let mut buffer = [0; 32];
    let link = link_to(fd, &mut buffer)?;
    let args = [AT_FDCWD as usize, link.as_ptr() as usize, out as usize, room];
    // SAFETY: `link` ends in a zero, and the caller vouches for `out`.
    unsafe { call(READLINKAT, args) }.filter(|&length| length < room)
}

/// Whether the working folder still has a path, and one that fits in `buffer`.
pub fn has_working_folder(buffer: &mut [u8]) -> bool {
    // SAFETY: the buffer has that length.
    let length = unsafe { call(GETCWD, [buffer.as_mut_ptr() as usize, buffer.len()]) };
    length.is_some() && buffer.starts_with(b"/")
}

pub fn process_id() -> u32 {
    // SAFETY: no arguments.
    unsafe { call(GETPID, []) }.unwrap_or(0) as u32
}

/// Everything that decides whether a program started now may open the pacer's files: user and
/// group ids, the root folder, and for root the capabilities that survive an `exec`.
pub fn credentials() -> [u64; 7] {
    const PR_CAPBSET_READ: usize = 23;
    // SAFETY: none of these calls touches memory.
    let plain = |number, args: [usize; 2]| unsafe { call(number, args) }.unwrap_or(0) as u64;
    let [user, effective, group, effective_group] =
        [GETUID, GETEUID, GETGID, GETEGID].map(|number| plain(number, [0, 0]));
    let known = if effective == 0 { 0..48 } else { 0..0 };
    let capabilities = known.fold(0, |set, bit| set | plain(PRCTL, [PR_CAPBSET_READ, bit]) << bit);
    let root = Status::at(AT_FDCWD, c"/".as_ptr().cast(), 0).unwrap_or_default();
    [user, effective, group, effective_group, capabilities, root.destination(), root.inode]
}

/// Sleeps while `word` is `expected`, for at most `milliseconds`. A signal may end it early.
pub fn wait(word: &AtomicU32, expected: u32, milliseconds: u32) {
    let time = [i64::from(milliseconds / 1000), i64::from(milliseconds % 1000) * 1_000_000];
    // SAFETY: both pointers outlive the call.
    unsafe {
        call(FUTEX, [word.as_ptr() as usize, FUTEX_WAIT, expected as usize, time.as_ptr() as usize])
    };
}

/// Wakes everyone who waits on `word`, in any process.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer outlives the call.
    unsafe { call(FUTEX, [word.as_ptr() as usize, FUTEX_WAKE, i32::MAX as usize]) };
}

/// The monotonic clock, in milliseconds.
pub fn now_ms() -> i64 {
    let mut time = [0i64; 2];
    // SAFETY: `time` has the layout of a timespec.
    unsafe { call(CLOCK_GETTIME, [CLOCK_MONOTONIC, time.as_mut_ptr() as usize]) };
    time[0].wrapping_mul(1000).wrapping_add(time[1] / 1_000_000)
}

/// A device's major and minor number in one word, as the shared memory keeps them.
pub fn pack_device((major, minor): (u32, u32)) -> u64 {
    u64::from(major) << 32 | u64::from(minor)
}

pub fn unpack_device(device: u64) -> (u32, u32) {
    ((device >> 32) as u32, device as u32)
}
