//! Taking the shim's two variables out of the environment, and lending them to the next program.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;
use core::sync::atomic::Ordering::SeqCst;

use super::exec_memory::ExecMemory;
use super::{hold, shared};
use crate::program::accepts_shim_at;
use crate::sys::{self, Fd, Status};
use crate::{BOARD_VARIABLE, SharedMemory, accepts_shim};

pub type Strings = *const *const c_char;

const PRELOAD: &str = "LD_PRELOAD";
/// Somebody else's preload may depend on coming first, and `ldd` would list this one.
const STEER_THE_LOADER: [&str; 4] =
    [PRELOAD, "LD_AUDIT", "LD_TRACE_LOADED_OBJECTS", BOARD_VARIABLE];
/// Where `execvp` looks if there is no `PATH`.
const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
const ENTRY_BYTES: usize = 64;

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

/// Copied, because programs such as PostgreSQL overwrite the original with their title.
struct Kept {
    preload: [u8; ENTRY_BYTES],
    shared: [u8; ENTRY_BYTES],
    credentials: [u64; 7],
    image: Option<(u64, u64)>,
}

impl Kept {
    /// What the image's path leads to now. Once the pacer is killed, its id may be reused.
    #[inline(never)]
    fn find_image(&self) -> Option<(u64, u64)> {
        let path = self.preload.get(PRELOAD.len() + 1..)?;
        let status = Status::at(sys::AT_FDCWD, path.as_ptr(), 0)?;
        Some((status.destination(), status.inode))
    }

    #[inline(never)]
    fn has_same_credentials(&self) -> bool {
        sys::credentials() == self.credentials
    }
}

/// Written once, before the program runs.
static mut KEPT: Kept =
    Kept { preload: [0; ENTRY_BYTES], shared: [0; ENTRY_BYTES], credentials: [0; 7], image: None };

pub fn current() -> Strings {
    // SAFETY: reads the pointer as the C library's own exec functions do.
    unsafe { environ }
}

/// # Safety
/// `list` must be null or end in a null pointer, and outlive the iterator.
unsafe fn entries<'a>(list: Strings) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: stops at the null pointer that the caller promises.
    (0..).map_while(move |at| unsafe {
        let entry = if list.is_null() { null() } else { *list.add(at) };
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    })
}

fn value<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// Removes both variables, and opens the shared memory that they named.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn withdraw() -> Option<Fd> {
    let list = current().cast_mut();
    // SAFETY: the caller promises that nothing else uses `KEPT` or the list, and the list only
    // gets shorter. It is edited in place because `main` is handed the same array.
    unsafe {
        let kept = (&raw mut KEPT).as_mut()?;
        entries(list).find_map(|entry| value(entry, BOARD_VARIABLE))?;
        let (mut length, mut removed) = (0, 0);
        for entry in entries(list) {
            let copy = if value(entry, PRELOAD).is_some() {
                &mut kept.preload
            } else if value(entry, BOARD_VARIABLE).is_some() {
                &mut kept.shared
            } else {
                *list.add(length) = entry.as_ptr();
                length += 1;
                continue;
            };
            crate::program::concat(&mut copy[..ENTRY_BYTES - 1], &[entry.to_bytes()]);
            removed += 1;
        }
        (length..length + removed).for_each(|at| *list.add(at) = null());
        kept.credentials = sys::credentials();
        kept.image = kept.find_image();
        Fd::open(sys::AT_FDCWD, kept.shared.as_ptr().add(BOARD_VARIABLE.len() + 1), sys::O_RDWR)
    }
}

/// The value of `name` in this process.
pub fn variable(name: &str) -> Option<&'static [u8]> {
    // SAFETY: reads the list as `getenv` does.
    unsafe { entries(current()) }.find_map(|entry| value(entry, name))
}

/// How a call names the program that it starts.
#[derive(Clone, Copy)]
pub enum Program {
    Path(*const c_char),
    /// A path, or a name to look for in `PATH`.
    Name(*const c_char),
    Open(c_int),
    /// The folder, path and flags of `execveat`.
    At(c_int, *const c_char, c_int),
}

impl Program {
    /// Tells the pacer what is about to start, and says whether that would take the shim.
    ///
    /// # Safety
    /// Its path must be null or a C string.
    #[inline(never)]
    unsafe fn prepare(self) -> bool {
        let path = match self {
            Self::Open(fd) => return accepts_shim_at(fd, c""),
            Self::Path(path) | Self::Name(path) | Self::At(_, path, _) => path,
        };
        if path.is_null() {
            return false;
        }
        // SAFETY: the caller's promise.
        let path = unsafe { CStr::from_ptr(path) };
        hold::before_starting(path.to_bytes());
        match self {
            Self::At(folder, _, flags) => {
                // With another flag, the call may succeed without starting anything.
                let known = sys::AT_EMPTY_PATH | sys::AT_SYMLINK_NOFOLLOW;
                flags as usize & !known == 0 && accepts_shim_at(folder, path)
            }
            Self::Name(_) => accepts_shim(path, Some(variable("PATH").unwrap_or(DEFAULT_PATH))),
            _ => accepts_shim(path, None),
        }
    }
}

/// The promise that a program is about to load the shim. The pacer waits for it before it exits.
#[derive(Clone, Copy)]
pub struct Loan {
    shared: &'static SharedMemory,
}

impl Loan {
    /// `None` if no program that is started now, with the environment `list`, may have the shim.
    ///
    /// # Safety
    /// `list` must be null or end in a null pointer.
    #[inline(never)]
    pub unsafe fn new(list: Strings) -> Option<Self> {
        let (shared, kept) = (shared()?, kept());
        let steers = |entry| STEER_THE_LOADER.iter().any(|name| value(entry, name).is_some());
        // SAFETY: the caller's promise.
        (!unsafe { entries(list) }.any(steers) && kept.has_same_credentials()).then_some(())?;
        (Some(kept.find_image()?) == kept.image).then_some(())?;
        // Counted in before `leaving` is read, so either the pacer waits or this sees it go.
        shared.loading.fetch_add(1, SeqCst);
        if shared.leaving.load(SeqCst) != 0 {
            Self { shared }.cancel();
            return None;
        }
        Some(Self { shared })
    }

    /// The program did not start.
    pub fn cancel(self) {
        self.shared.loading.fetch_sub(1, SeqCst);
    }
}

fn kept() -> &'static Kept {
    // SAFETY: only `withdraw` writes it, and that returns before there is anything to lend.
    unsafe { (&raw const KEPT).as_ref_unchecked() }
}

/// The `NAME=value` entries that load the shim.
pub fn shim_entries() -> [&'static CStr; 2] {
    let Kept { preload, shared, .. } = kept();
    [preload, shared].map(|entry| CStr::from_bytes_until_nul(entry).unwrap_or_default())
}

/// Calls `start` with `list`, plus the shim's variables if `program` can take them. It gives zero if
/// the program has started.
///
/// # Safety
/// The arguments must be valid for `execve`.
pub unsafe fn lend(program: Program, list: Strings, start: impl FnOnce(Strings) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let is_suited = shared().is_some() && unsafe { program.prepare() };
    // SAFETY: as above.
    let Some(loan) = is_suited.then(|| unsafe { Loan::new(list) }).flatten() else {
        return start(list);
    };
    // SAFETY: as above.
    let Some(longer) = (unsafe { with_shim_entries(list) }) else {
        loan.cancel();
        return start(list);
    };
    let result = start(longer.address() as Strings);
    if result != 0 {
        loan.cancel();
    }
    result
}

/// A copy of `list` with the shim's variables at its end.
///
/// # Safety
/// `list` must be null or end in a null pointer.
#[inline(never)]
unsafe fn with_shim_entries(list: Strings) -> Option<ExecMemory> {
    let added = shim_entries();
    // SAFETY: the caller's promise.
    let count = unsafe { entries(list) }.count();
    let memory = ExecMemory::new((count + added.len() + 1) * size_of::<*const c_char>())?;
    // SAFETY: as above.
    for (at, entry) in unsafe { entries(list) }.take(count).chain(added).enumerate() {
        // SAFETY: the memory has room for these, and for the null pointer that is there already.
        unsafe { *(memory.address() as *mut *const c_char).add(at) = entry.as_ptr() };
    }
    Some(memory)
}
