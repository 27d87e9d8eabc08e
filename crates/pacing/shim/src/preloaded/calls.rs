//! The C library's functions that the shim stands in front of.

use core::ffi::{c_char, c_int, c_uint, c_void};

use super::descriptors::Descriptor;
use super::environment::{self, Program, Strings, lend};
use super::original::Original;
use super::stdio::{STDOUT, descriptor, print, put};
use super::streaming::{self, Offset};
use super::transfer::{self, Call};
use super::{__errno_location, fall_silent, fileno, hold, reading, shell};
use crate::sys::AT_FDCWD;

type Path = *const c_char;
type Any = *mut c_void;
type Stored = *const i64;

const ENOSYS: c_int = 38;
const F_SETLEASE: c_int = 1024;
const MS_REMOUNT: usize = 32;
const PR_SET_SECCOMP: c_int = 22;
const PR_SET_NO_NEW_PRIVS: c_int = 38;

unsafe extern "C" {
    fn strlen(text: Path) -> usize;
    fn __fpending(stream: Any) -> usize;
    fn __fwriting(stream: Any) -> c_int;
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
    fn copy_file_range(from: c_int, a: Stored, fd: c_int, b: Any, size: usize, flags: c_uint) -> isize =
        |next| transfer::run(Call::CopyFileRange, (from, a), fd, size, |size| next(from, a, fd, b, size, flags));
    fn splice(from: c_int, a: Stored, fd: c_int, b: Any, size: usize, flags: c_uint) -> isize =
        |next| transfer::run(Call::Splice, (from, a), fd, size, |size| next(from, a, fd, b, size, flags));
    fn sendfile(fd: c_int, from: c_int, at: Stored, size: usize) -> isize =
        |next| transfer::run(Call::Sendfile, (from, at), fd, size, |size| next(fd, from, at, size));
    fn sendfile64(fd: c_int, from: c_int, at: Stored, size: usize) -> isize =
        |next| transfer::run(Call::Sendfile, (from, at), fd, size, |size| next(fd, from, at, size));

    fn fwrite(data: Any, size: usize, count: usize, stream: Any) -> isize =
        |next| { put(descriptor(stream), size.wrapping_mul(count)); next(data, size, count, stream) };
    fn fwrite_unlocked(data: Any, size: usize, count: usize, stream: Any) -> isize =
        |next| { put(descriptor(stream), size.wrapping_mul(count)); next(data, size, count, stream) };
    fn fputs(text: Path, stream: Any) -> c_int =
        |next| { put(descriptor(stream), strlen(text)); next(text, stream) };
    fn fputs_unlocked(text: Path, stream: Any) -> c_int =
        |next| { put(descriptor(stream), strlen(text)); next(text, stream) };
    fn puts(text: Path) -> c_int = |next| { put(STDOUT, strlen(text)); next(text) };
    fn fputc(byte: c_int, stream: Any) -> c_int = |next| { put(descriptor(stream), 1); next(byte, stream) };
    fn putc(byte: c_int, stream: Any) -> c_int = |next| { put(descriptor(stream), 1); next(byte, stream) };
    // What the inlined `putc_unlocked` calls when the buffer is full.
    fn __overflow(stream: Any, byte: c_int) -> c_int = |next| { print(descriptor(stream)); next(stream, byte) };
    fn putchar(byte: c_int) -> c_int = |next| { put(STDOUT, 1); next(byte) };
    fn vprintf(format: Path, args: Any) -> c_int = |next| { print(STDOUT); next(format, args) };
    fn vfprintf(stream: Any, format: Path, args: Any) -> c_int =
        |next| { print(descriptor(stream)); next(stream, format, args) };
    fn __vfprintf_chk(stream: Any, level: c_int, format: Path, args: Any) -> c_int =
        |next| { print(descriptor(stream)); next(stream, level, format, args) };

    fn read(fd: c_int, data: Any, size: usize) -> isize =
        |next| read_bytes(fd, None, size, || next(fd, data, size));
    fn __read_chk(fd: c_int, data: Any, size: usize, room: usize) -> isize =
        |next| read_bytes(fd, None, size, || next(fd, data, size, room));
    fn pread(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| read_bytes(fd, Some(at), size, || next(fd, data, size, at));
    fn pread64(fd: c_int, data: Any, size: usize, at: i64) -> isize =
        |next| read_bytes(fd, Some(at), size, || next(fd, data, size, at));
    fn fread(data: Any, size: usize, count: usize, stream: Any) -> isize =
        |next| read_items(descriptor(stream), (size, count), || next(data, size, count, stream));
    fn fread_unlocked(data: Any, size: usize, count: usize, stream: Any) -> isize =
        |next| read_items(descriptor(stream), (size, count), || next(data, size, count, stream));

    fn fsync(fd: c_int) -> c_int = |next| { hold::before_sync(fd); next(fd) };
    fn fdatasync(fd: c_int) -> c_int = |next| { hold::before_sync(fd); next(fd) };
    fn syncfs(fd: c_int) -> c_int = |next| {
        hold::sync_file_system(fd, || next(fd)).unwrap_or_else(|error| {
            *__errno_location() = error;
            -1
        })
    };
    fn sync() -> c_int = |next| { hold::before_sync_of_everything(); next() };

    fn close(fd: c_int) -> c_int = |next| {
        streaming::forget(fd);
        reading::before_close(fd);
        hold::before_close(fd, None);
        next(fd)
    };
    fn dup2(from: c_int, fd: c_int) -> c_int = |next| {
        streaming::forget(fd);
        reading::before_close(fd);
        Descriptor::of(fd).forget();
        next(from, fd)
    };
    fn fclose(stream: Any) -> c_int = |next| {
        if !stream.is_null() {
            let errno = *__errno_location();
            let buffered = (__fwriting(stream) != 0).then(|| __fpending(stream));
            streaming::forget(fileno(stream));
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
    fn mount(from: Path, path: Path, kind: Path, flags: usize, data: Any) -> c_int = |next| {
        let call = || next(from, path, kind, flags, data);
        if flags & MS_REMOUNT != 0 { hold::unmount(path, call) } else { call() }
    };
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

/// The snapshot for `--drop-cache` comes first, so that what is read ahead does not count as cached.
fn read_bytes(fd: c_int, at: Option<i64>, size: usize, call: impl FnOnce() -> isize) -> isize {
    let offset = at.map_or(Offset::Current, Offset::At);
    reading::read(fd, at, || streaming::read(fd, offset, size, call))
}

/// Runs `call`, which reads up to `count` items of `size` bytes and says how many.
fn read_items(fd: c_int, (size, count): (usize, usize), call: impl FnOnce() -> isize) -> isize {
    let mut items = 0;
    read_bytes(fd, None, size.wrapping_mul(count), || {
        items = call();
        items.wrapping_mul(size as isize)
    });
    items
}

fn control(fd: c_int, command: c_int, call: impl FnOnce() -> c_int) -> c_int {
    if command == F_SETLEASE { hold::take_lease(fd, call) } else { call() }
}
