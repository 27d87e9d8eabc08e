//! The pacer's side of the shim: its image and the memory that they share. Neither is on a disk.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};
use std::{env, fmt};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use unstall_host::{Root, process};
use unstall_shim::{BOARD_VARIABLE, IMAGE, SharedMemory, accepts_shim};

/// File times come from a coarse clock, which may be this far behind.
pub const FILE_TIME_LAG: Duration = Duration::from_millis(20);

const LIBRARY_FOLDERS: [&str; 6] =
    ["/lib64", "/usr/lib64", "/usr/lib", "/lib", "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu"];

/// What a job needs in order to be held from inside, before each large write.
pub struct Shim {
    shared: NonNull<SharedMemory>,
    variables: Vec<CString>,
    /// The job reaches these through /proc, for as long as this process lives.
    files: Vec<File>,
}

// SAFETY: the shared memory is made of atomics, and stays mapped until the value is dropped.
unsafe impl Send for Shim {}
// SAFETY: as above.
unsafe impl Sync for Shim {}

impl Shim {
    /// A shim for `program`, or `None` unless it is certain to load it without any sign.
    pub fn for_program(program: &OsStr) -> Option<Self> {
        let steers_loader = ["LD_PRELOAD", "LD_AUDIT", "LD_TRACE_LOADED_OBJECTS", BOARD_VARIABLE];
        let search = env::var_os("PATH").map_or(b"/bin:/usr/bin".into(), OsStringExt::into_vec);
        let suits = !IMAGE.is_empty()
            && steers_loader.iter().all(|name| env::var_os(name).is_none())
            && LIBRARY_FOLDERS.iter().any(|folder| Path::new(folder).join("libdl.so.2").exists())
            && accepts_shim(&CString::new(program.as_bytes()).ok()?, Some(&search));
        suits.then_some(())?;

        let mut shim = Self::mapping(Some(shared_file().ok()?)).ok()?;
        shim.files.push(image().ok()?);
        let pid = process::own_id(&Root::live())?;
        for (name, file) in [BOARD_VARIABLE, "LD_PRELOAD"].into_iter().zip(&shim.files) {
            let path = format!("/proc/{pid}/fd/{}", file.as_raw_fd());
            File::open(&path).ok()?;
            shim.variables.push(CString::new(format!("{name}={path}")).ok()?);
        }
        shim.shared().loading.store(1, Relaxed);
        Some(shim)
    }

    /// Memory that no job knows of, so that the pacer need not care whether there is a shim.
    pub(crate) fn unused() -> io::Result<Self> {
        Self::mapping(None)
    }

    fn mapping(file: Option<File>) -> io::Result<Self> {
        let (size, access) = (size_of::<SharedMemory>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a fresh mapping at an address of the kernel's choice.
        let map = unsafe {
            match &file {
                Some(file) => mmap(null_mut(), size, access, MapFlags::SHARED, file, 0),
                None => mmap_anonymous(null_mut(), size, access, MapFlags::SHARED),
            }
        };
        let shared = NonNull::new(map?.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        let shim = Self { shared, variables: Vec::new(), files: Vec::from_iter(file) };
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let started = started.saturating_sub(FILE_TIME_LAG);
        shim.shared().started_ns.store(started.as_nanos() as i64, Relaxed);
        Ok(shim)
    }

    /// Has the job drop from the cache what it reads into it.
    pub fn drop_what_is_read(&self) {
        self.shared().drops_cache.store(1, Relaxed);
    }

    /// `NAME=value` entries to add to the job's environment. The shim removes them again.
    pub fn variables(&self) -> &[CString] {
        &self.variables
    }

    pub(crate) fn shared(&self) -> &SharedMemory {
        // SAFETY: the mapping has the right size, cannot shrink, and any bytes are a valid state.
        unsafe { self.shared.as_ref() }
    }
}

/// This fails under a small limit on the size of files.
fn shared_file() -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(memfd_create("unstall-shared", flags)?);
    file.set_len(size_of::<SharedMemory>() as u64)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// The image, sealed so that one process of the job cannot plant code in another.
fn image() -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let created = memfd_create("unstall-shim", flags | MemfdFlags::EXEC);
    let mut file = File::from(created.or_else(|_| memfd_create("unstall-shim", flags))?);
    file.write_all(IMAGE)?;
    fcntl_add_seals(
        &file,
        SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL,
    )?;
    // A security policy may forbid running code from memory, and the loader would say so aloud.
    let access = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: a fresh mapping, removed at once.
    unsafe { munmap(mmap(null_mut(), 1, access, MapFlags::PRIVATE, &file, 0)?, 1) }?;
    Ok(file)
}

impl Drop for Shim {
    fn drop(&mut self) {
        // SAFETY: every borrow of the shared memory has ended.
        let _ = unsafe { munmap(self.shared.as_ptr().cast(), size_of::<SharedMemory>()) };
    }
}

impl fmt::Debug for Shim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shim").field(&self.variables).finish()
    }
}
