//! The C library's functions that the shim stands in front of.

use core::ffi::{c_char, c_int, c_uint, c_void};

use super::descriptors::Descriptor;
use super::environment::{self, Program, Strings, lend};
use super::original::Original;
use super::{fall_silent, hold, reading, shell};
use crate::sys::AT_FDCWD;

type Path = *const c_char;
type Any = *mut c_void;

const ENOSYS: c_int = 38;
const F_SETLEASE: c_int = 1024;
const PR_SET_SECCOMP: c_int = 22;
const PR_SET_NO_NEW_PRIVS: c_int = 38;

unsafe extern "C" {
    fn fileno(stream: Any) -> c_int;
    fn __fpending(stream: Any) -> usize;
    fn __fwriting(stream: Any) -> c_int;
    fn __errno_location() -> *mut c_int;
}

/// The symbol that a function is exported as.
#[cfg(image)]
macro_rules! symbol {
    ($name:ident) => {
        stringify!($name)
    };
    ($name:ident $public:literal $at:literal $version:literal) => {
        concat!($public, $at, $version)
    };
}

macro_rules! original {
    ($name:ident) => {
        Original::new(concat!(stringify!($name), "\0"), None)
    };
    ($name:ident $public:literal $version:literal) => {
        Original::new(concat!($public, "\0"), Some(concat!($version, "\0")))
    };
}

/// Defines each function. Its body gets the C library's own under the name between the bars.
///
/// With `as`, it stands in for one version only, which `build.rs` must list. As in the assembler's
/// `.symver`, `@@` marks the default version, and `@` one that a program has to ask for.
///
/// Variadic functions are declared with their largest argument list, which on both supported
/// processors is passed in the same registers.
macro_rules! interpose {
    ($(
        $(#[$condition:meta])*
        fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty
            $(, as $public:literal $at:literal $version:literal)? = |$next:ident| $body:expr;
    )*) => {
        struct Originals { $($(#[$condition])* $name: Original),* }
        static ORIGINALS: Originals =
            Originals { $($(#[$condition])* $name: original!($name $($public $version)?)),* };

        /// Done at start, because `dlsym` must not be called from a signal handler.
        pub fn look_up_all() {
            $($(#[$condition])* ORIGINALS.$name.address();)*
        }

        $($(#[$condition])*
        #[cfg_attr(image, unsafe(export_name = symbol!($name $($public $at $version)?)))]
        pub unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            let original = ORIGINALS.$name.address();
            // SAFETY: the original has this signature, and gets the program's own arguments.
            unsafe {
                if original.is_null() {
                    *__errno_location() = ENOSYS;
                    return -1;
                }
                let $next = core::mem::transmute::<Any, unsafe extern "C" fn($($type),*) -> $result>(original);
                $body
            }
        })*
    };
}

interpose! {
    fn write(fd: c_int, data: Any, size: usize) -> isize =
        |next| hold::write(fd, || next(fd, data, size));
    fn writev(fd: c_int, parts: Any, count: c_int) -> isize =
        |next| hold::write(fd, || next(fd, parts, count));
    fn pwrite(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| hold::write(fd, || next(fd, data, size, at));
    fn pwrite64(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| hold::write(fd, || next(fd, data, size, at));
    fn pwritev(fd: c_int, parts: Any, count: c_int, at: i64) -> isize =
        |next| hold::write(fd, || next(fd, parts, count, at));
    fn pwritev64(fd: c_int, parts: Any, count: c_int, at: i64) -> isize =
        |next| hold::write(fd, || next(fd, parts, count, at));
    fn pwritev2(fd: c_int, parts: Any, count: c_int, at: i64, flags: c_int) -> isize =
        |next| hold::write(fd, || next(fd, parts, count, at, flags));
    fn pwritev64v2(fd: c_int, parts: Any, count: c_int, at: i64, flags: c_int) -> isize =
        |next| hold::write(fd, || next(fd, parts, count, at, flags));
    fn __write(fd: c_int, data: Any, size: usize) -> isize =
        |next| hold::write(fd, || next(fd, data, size));
    fn __pwrite64(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| hold::write(fd, || next(fd, data, size, at));
    fn copy_file_range(from: c_int, a: Any, fd: c_int, b: Any, size: usize, flags: c_uint) -> isize =
        |next| transfer(from, fd, || next(from, a, fd, b, size, flags));
    fn splice(from: c_int, a: Any, fd: c_int, b: Any, size: usize, flags: c_uint) -> isize =
        |next| transfer(from, fd, || next(from, a, fd, b, size, flags));
    fn sendfile(fd: c_int, from: c_int, at: Any, size: usize) -> isize =
        |next| transfer(from, fd, || next(fd, from, at, size));
    fn sendfile64(fd: c_int, from: c_int, at: Any, size: usize) -> isize =
        |next| transfer(from, fd, || next(fd, from, at, size));

    fn read(fd: c_int, data: Any, size: usize) -> isize =
        |next| reading::read(|| fd, None, || next(fd, data, size));
    fn __read_chk(fd: c_int, data: Any, size: usize, room: usize) -> isize =
        |next| reading::read(|| fd, None, || next(fd, data, size, room));
    fn pread(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| reading::read(|| fd, Some(at), || next(fd, data, size, at));
    fn pread64(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| reading::read(|| fd, Some(at), || next(fd, data, size, at));
    fn fread(data: Any, size: usize, count: usize, stream: Any) -> isize =
        |next| read_items(stream, size, || next(data, size, count, stream));
    fn fread_unlocked(data: Any, size: usize, count: usize, stream: Any) -> isize =
        |next| read_items(stream, size, || next(data, size, count, stream));

    fn fsync(fd: c_int) -> c_int = |next| { hold::before_sync(fd); next(fd) };
    fn fdatasync(fd: c_int) -> c_int = |next| { hold::before_sync(fd); next(fd) };
    fn syncfs(fd: c_int) -> c_int = |next| { hold::before_sync_of_file_system(fd); next(fd) };
    fn sync() -> c_int = |next| { hold::before_sync_of_everything(); next() };

    fn close(fd: c_int) -> c_int = |next| {
        reading::before_close(fd);
        hold::before_close(fd, None);
        next(fd)
    };
    fn dup2(from: c_int, fd: c_int) -> c_int = |next| {
        reading::before_close(fd);
        Descriptor::of(fd).forget();
        next(from, fd)
    };
    fn fclose(stream: Any) -> c_int = |next| {
        if !stream.is_null() {
            let errno = *__errno_location();
            let buffered = (__fwriting(stream) != 0).then(|| __fpending(stream));
            reading::before_close(fileno(stream));
            hold::before_close(fileno(stream), buffered);
            *__errno_location() = errno;
        }
        next(stream)
    };

    fn unlink(path: Path) -> c_int = |next| hold::delete(AT_FDCWD, path, || next(path));
    fn remove(path: Path) -> c_int = |next| hold::delete(AT_FDCWD, path, || next(path));
    fn unlinkat(folder: c_int, path: Path, flags: c_int) -> c_int =
        |next| hold::delete(folder, path, || next(folder, path, flags));
    fn rename(from: Path, to: Path) -> c_int =
        |next| hold::rename((AT_FDCWD, from), (AT_FDCWD, to), || next(from, to));
    fn renameat(a: c_int, from: Path, b: c_int, to: Path) -> c_int =
        |next| hold::rename((a, from), (b, to), || next(a, from, b, to));
    fn renameat2(a: c_int, from: Path, b: c_int, to: Path, flags: c_uint) -> c_int =
        |next| hold::rename((a, from), (b, to), || next(a, from, b, to, flags));
    fn umount(path: Path) -> c_int = |next| hold::unmount(path, || next(path));
    fn umount2(path: Path, flags: c_int) -> c_int = |next| hold::unmount(path, || next(path, flags));

    fn fcntl(fd: c_int, command: c_int, value: usize) -> c_int =
        |next| control(fd, command, || next(fd, command, value));
    fn fcntl64(fd: c_int, command: c_int, value: usize) -> c_int =
        |next| control(fd, command, || next(fd, command, value));
    fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int = |next| {
        if matches!(option, PR_SET_SECCOMP | PR_SET_NO_NEW_PRIVS) {
            fall_silent();
        }
        next(option, a, b, c, d)
    };

    fn execve(path: Path, args: Strings, list: Strings) -> c_int =
        |next| lend(Program::Path(path), list, |list| next(path, args, list));
    fn execvpe(name: Path, args: Strings, list: Strings) -> c_int =
        |next| lend(Program::Name(name), list, |list| next(name, args, list));
    fn execv(path: Path, args: Strings) -> c_int = |_next| execve(path, args, environment::current());
    fn execvp(name: Path, args: Strings) -> c_int = |_next| execvpe(name, args, environment::current());
    fn fexecve(fd: c_int, args: Strings, list: Strings) -> c_int =
        |next| lend(Program::Open(fd), list, |list| next(fd, args, list));
    // Not the default version, so that a program which probes an older glibc for it finds none.
    fn execveat(folder: c_int, path: Path, args: Strings, list: Strings, flags: c_int) -> c_int,
        as "execveat" "@" "GLIBC_2.34" =
        |next| lend(Program::At(folder, path, flags), list, |list| next(folder, path, args, list, flags));

    #[cfg(not(target_arch = "x86_64"))]
    fn posix_spawn(pid: Any, path: Path, actions: Any, how: Any, args: Strings, list: Strings) -> c_int =
        |next| lend(Program::Path(path), list, |list| next(pid, path, actions, how, args, list));
    #[cfg(not(target_arch = "x86_64"))]
    fn posix_spawnp(pid: Any, name: Path, actions: Any, how: Any, args: Strings, list: Strings) -> c_int =
        |next| lend(Program::Name(name), list, |list| next(pid, name, actions, how, args, list));
    #[cfg(target_arch = "x86_64")]
    fn spawn(pid: Any, path: Path, actions: Any, how: Any, args: Strings, list: Strings) -> c_int,
        as "posix_spawn" "@@" "GLIBC_2.15" =
        |next| lend(Program::Path(path), list, |list| next(pid, path, actions, how, args, list));
    #[cfg(target_arch = "x86_64")]
    fn spawnp(pid: Any, name: Path, actions: Any, how: Any, args: Strings, list: Strings) -> c_int,
        as "posix_spawnp" "@@" "GLIBC_2.15" =
        |next| lend(Program::Name(name), list, |list| next(pid, name, actions, how, args, list));
    #[cfg(target_arch = "x86_64")]
    fn old_spawn(pid: Any, path: Path, actions: Any, how: Any, args: Strings, list: Strings) -> c_int,
        as "posix_spawn" "@" "GLIBC_2.2.5" =
        |next| lend(Program::Path(path), list, |list| next(pid, path, actions, how, args, list));
    #[cfg(target_arch = "x86_64")]
    fn old_spawnp(pid: Any, name: Path, actions: Any, how: Any, args: Strings, list: Strings) -> c_int,
        as "posix_spawnp" "@" "GLIBC_2.2.5" =
        |next| lend(Program::Name(name), list, |list| next(pid, name, actions, how, args, list));

    fn system(line: Path) -> c_int = |next| shell::lend(line, -1, |line| next(line));
    fn popen(line: Path, mode: Path) -> isize = |next| shell::lend(line, 0, |line| next(line, mode));
}

fn transfer(from: c_int, to: c_int, call: impl FnOnce() -> isize) -> isize {
    reading::read(|| from, None, || hold::write(to, call))
}

/// Runs `call`, which reads items of `size` bytes from `stream` and says how many.
///
/// # Safety
/// `stream` must be open.
unsafe fn read_items(stream: Any, size: usize, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the caller's promise. A stream without a descriptor sets `errno`.
    let fd = || unsafe {
        let (errno, fd) = (*__errno_location(), fileno(stream));
        *__errno_location() = errno;
        fd
    };
    let mut items = 0;
    reading::read(fd, None, || {
        items = call();
        items.wrapping_mul(size as isize)
    });
    items
}

fn control(fd: c_int, command: c_int, call: impl FnOnce() -> c_int) -> c_int {
    if command == F_SETLEASE { hold::take_lease(fd, call) } else { call() }
}
