//! Memory that makes a system call wait, with whatever lock it has taken, until it is let go.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::ioctl::opcode;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags, UserfaultfdFlags};

/// What a direct read asks for. Every device accepts it.
pub const BLOCK: u64 = 4096;
/// A whole number of pages on every machine.
const SIZE: usize = 64 << 10;
const UFFD_API: u64 = 0xAA;
const UFFDIO_API: u32 = opcode::read_write::<[u64; 3]>(0xAA, 0x3F) as u32;
const UFFDIO_REGISTER: u32 = opcode::read_write::<[u64; 4]>(0xAA, 0x00) as u32;
const UFFDIO_WAKE: u32 = opcode::read::<[u64; 2]>(0xAA, 0x02) as u32;
const MODE_MISSING: u64 = 1;

/// A mapping whose page faults go to a userfaultfd that never answers them. It is never unmapped.
#[derive(Debug)]
pub struct Trap {
    faults: OwnedFd,
    address: usize,
}

impl Trap {
    /// Needs `CAP_SYS_PTRACE`, since the faults are the kernel's.
    pub fn new() -> io::Result<Self> {
        // SAFETY: the descriptor governs only the mapping that is made next.
        let faults = unsafe { mm::userfaultfd(UserfaultfdFlags::CLOEXEC)? };
        // SAFETY: a fresh mapping at an address of the kernel's choice.
        let map = unsafe {
            mm::mmap_anonymous(std::ptr::null_mut(), SIZE, ProtFlags::empty(), MapFlags::PRIVATE)?
        };
        let trap = Self { faults, address: map as usize };
        trap.control(UFFDIO_API, &mut [UFFD_API, 0, 0, 0])?;
        trap.control(UFFDIO_REGISTER, &mut [map as u64, SIZE as u64, MODE_MISSING, 0])?;
        Ok(trap)
    }

    fn control(&self, request: u32, argument: &mut [u64; 4]) -> io::Result<()> {
        // SAFETY: each of the three requests takes a structure of at most four such words.
        match unsafe { libc::ioctl(self.faults.as_raw_fd(), request as _, argument.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn protect(&self, flags: MprotectFlags) -> io::Result<()> {
        // SAFETY: the mapping is this trap's, and no Rust value lives in it.
        Ok(unsafe { mm::mprotect(self.address as *mut c_void, SIZE, flags) }?)
    }

    /// From now on, a call that writes here waits.
    pub fn set(&self) -> io::Result<()> {
        self.protect(MprotectFlags::READ | MprotectFlags::WRITE)
    }

    /// From now on such a call fails, as does one that is waiting. So it never reaches the disk.
    pub fn open(&self) -> io::Result<()> {
        self.protect(MprotectFlags::empty())?;
        self.control(UFFDIO_WAKE, &mut [self.address as u64, SIZE as u64, 0, 0])
    }

    /// Reads a block of `file` into the trap. A direct read has the file's lock meanwhile.
    pub fn read(&self, file: &File, offset: u64) {
        let buffer = self.address as *mut c_void;
        // SAFETY: the buffer is mapped for more than a block. The call is meant to fail.
        unsafe { libc::pread64(file.as_raw_fd(), buffer, BLOCK as usize, offset as _) };
    }

    /// Lists `folder` into the trap, and has the folder's lock meanwhile.
    pub fn list(&self, folder: &File) {
        // SAFETY: as above.
        unsafe { libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), self.address, SIZE) };
    }
}
