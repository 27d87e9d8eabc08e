//! Taking the shim's two variables out of the environment, and lending them to the next program.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;
use core::sync::atomic::Ordering::SeqCst;

use super::{board, hold};
use crate::sys::{self, Fd, Status};
use crate::{BOARD_VARIABLE, accepts_shim};

pub type Strings = *const *const c_char;

const PRELOAD: &str = "LD_PRELOAD";
/// A larger environment is passed on as it is. The copy is on the stack.
const VARIABLES_MAX: usize = 510;
const ENTRY_BYTES: usize = 64;

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

/// Copied, because programs such as PostgreSQL overwrite the original with their title.
struct Kept {
    preload: [u8; ENTRY_BYTES],
    board: [u8; ENTRY_BYTES],
    credentials: [u64; 7],
    image: Option<(u64, u64)>,
}

impl Kept {
    /// What the image's path leads to now. Once the pacer is killed, its id may be reused.
    fn find_image(&self) -> Option<(u64, u64)> {
        let path = self.preload.get(PRELOAD.len() + 1..)?;
        let status = Status::at(sys::AT_FDCWD, path.as_ptr(), 0)?;
        Some((status.destination(), status.inode))
    }
}

/// Written once, before the program runs.
static mut KEPT: Kept =
    Kept { preload: [0; ENTRY_BYTES], board: [0; ENTRY_BYTES], credentials: [0; 7], image: None };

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

/// Removes both variables, and opens the board that they named.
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
                &mut kept.board
            } else {
                *list.add(length) = entry.as_ptr();
                length += 1;
                continue;
            };
            crate::program::concat(&mut copy[..ENTRY_BYTES - 1], [entry.to_bytes(), b"", b""]);
            removed += 1;
        }
        (length..length + removed).for_each(|at| *list.add(at) = null());
        kept.credentials = sys::credentials();
        kept.image = kept.find_image();
        Fd::open(sys::AT_FDCWD, kept.board.as_ptr().add(BOARD_VARIABLE.len() + 1), sys::O_RDWR)
    }
}

/// Calls `start` with `list`, plus the shim's variables if `program` can take them. It gives zero if
/// the program has started.
///
/// # Safety
/// The arguments must be valid for `execve`.
pub unsafe fn lend(
    program: *const c_char,
    search: bool,
    list: Strings,
    start: impl FnOnce(Strings) -> c_int,
) -> c_int {
    let Some(board) = board() else { return start(list) };
    // Counted in before `leaving` is read, so either the pacer waits or this sees it go.
    board.loading.fetch_add(1, SeqCst);
    let mut longer = [null(); VARIABLES_MAX + 3];
    // SAFETY: the caller's promise.
    if unsafe { extend(program, search, list, &mut longer) }.is_none() {
        board.loading.fetch_sub(1, SeqCst);
        return start(list);
    }
    let result = start(longer.as_ptr());
    if result != 0 {
        board.loading.fetch_sub(1, SeqCst);
    }
    result
}

/// # Safety
/// As for [`lend`].
unsafe fn extend(
    program: *const c_char,
    search: bool,
    list: Strings,
    longer: &mut [*const c_char],
) -> Option<()> {
    board().filter(|board| board.leaving.load(SeqCst) == 0 && !program.is_null())?;
    // SAFETY: the caller's promise; `KEPT` no longer changes, and its entries end in a zero.
    unsafe {
        let (program, kept) = (CStr::from_ptr(program), (&raw const KEPT).as_ref()?);
        hold::before_starting(program.to_bytes());
        let path = entries(current()).find_map(|entry| value(entry, "PATH"));
        let search = search.then(|| path.unwrap_or(b"/bin:/usr/bin"));
        (accepts_shim(program, search) && sys::credentials() == kept.credentials).then_some(())?;
        (Some(kept.find_image()?) == kept.image).then_some(())?;

        let mut room = longer.iter_mut();
        for entry in entries(list) {
            // Somebody else's preload may depend on coming first, and `ldd` would list this one.
            let steers_loader = [PRELOAD, "LD_AUDIT", "LD_TRACE_LOADED_OBJECTS", BOARD_VARIABLE];
            steers_loader.iter().all(|name| value(entry, name).is_none()).then_some(())?;
            *room.next()? = entry.as_ptr();
        }
        *room.next()? = kept.preload.as_ptr().cast();
        *room.next()? = kept.board.as_ptr().cast();
        room.next().map(|_| ())
    }
}
