//! The shim stands in for each version of a function, and for each call that writes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use unstall_shim::{BOARD_VARIABLE, IMAGE, SharedMemory};

use crate::compiled::Program;
use crate::support::{alone, folder, has_shim, quietly};

/// For each name, the address of each version: `@OLD`, `@@DEFAULT`, or empty if it has none.
type Functions = BTreeMap<String, BTreeMap<String, String>>;

fn functions_of(library: &Path) -> Functions {
    let table = quietly(alone(&["readelf", "--wide", "--dyn-syms"]).arg(library));
    let mut functions = Functions::new();
    for line in table.lines() {
        let columns: Vec<_> = line.split_whitespace().collect();
        if let [_, address, _, "FUNC" | "IFUNC", .., section, symbol] = columns[..]
            && section.parse::<u16>().is_ok()
        {
            let (name, version) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
            functions.entry(name.into()).or_default().insert(version.into(), address.into());
        }
    }
    functions
}

fn installed() -> Functions {
    let libc = quietly(&mut alone(&["cc", "-print-file-name=libc.so.6"]));
    functions_of(Path::new(libc.trim_end()))
}

/// The functions that both the shim and the installed C library define.
pub fn wrapped() -> Functions {
    let folder = folder();
    let image = folder.path().join("shim.so");
    fs::write(&image, IMAGE).unwrap();
    let (mut functions, installed) = (functions_of(&image), installed());
    functions.retain(|name, _| installed.contains_key(name));
    functions
}

#[test]
fn a_function_with_several_versions_is_wrapped_in_each() {
    if !has_shim() {
        return;
    }
    let (wrapped, installed) = (wrapped(), installed());
    assert!(wrapped.contains_key("write"), "the symbols cannot be read");
    for (name, ours) in wrapped {
        let theirs = &installed[&name];
        // A function that moved between libraries has two versions at one address.
        let behaviours: BTreeSet<_> = theirs.values().collect();
        if behaviours.len() > 1 {
            assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()), "{name}");
        }
    }
}

#[test]
fn a_program_gets_the_version_of_posix_spawn_that_it_was_linked_to() {
    let Some(program) = Program::build("versions") else { return };
    let printed = program.same_with_shim(&[]);
    assert!(printed.contains("current spawn ./bare: refused"), "{printed}");
    assert_eq!(printed.contains("old spawn ./bare: ran"), cfg!(target_arch = "x86_64"));
}

/// The bytes that the shim counts for `call`. With no pacer, nothing else changes the count.
fn counted(program: &Program, call: &str) -> u64 {
    let (_, shared) = without_pacer(program, call, None);
    shared.gates().map(|gate| gate.written.load(Relaxed)).sum()
}

/// What the program prints with only the shim, and the memory that it leaves.
fn without_pacer(
    program: &Program,
    call: &str,
    before: Option<&SharedMemory>,
) -> (String, Box<SharedMemory>) {
    let (image, shared) = (program.folder().join("shim.so"), program.folder().join("shared"));
    let mut bytes = vec![0u8; size_of::<SharedMemory>()];
    if let Some(before) = before {
        // SAFETY: both have this size.
        unsafe { bytes.as_mut_ptr().copy_from(std::ptr::from_ref(before).cast(), bytes.len()) };
    }
    fs::write(image, IMAGE).unwrap();
    fs::write(&shared, bytes).unwrap();
    let mut command = program.alone(&[call]);
    let printed = quietly(command.env("LD_PRELOAD", "./shim.so").env(BOARD_VARIABLE, "shared"));
    let bytes = fs::read(shared).unwrap();
    assert_eq!(bytes.len(), size_of::<SharedMemory>());
    let mut after = Box::<SharedMemory>::new_uninit();
    // SAFETY: that is its size, and any bytes are a valid state.
    unsafe {
        after.as_mut_ptr().cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
        (printed, after.assume_init())
    }
}

#[test]
fn the_rarer_write_calls_are_counted_and_behave_as_alone() {
    const WRITTEN: u64 = 200 << 10;
    let Some(program) = Program::build("writes") else { return };
    for call in ["pwritev2", "pwritev64v2", "__write", "__pwrite64"] {
        assert_eq!(quietly(&mut program.run(&[], &[call])), quietly(&mut program.alone(&[call])));
        assert_eq!(counted(&program, call), WRITTEN, "{call}");
    }
}

#[test]
fn stdio_and_huge_transfers_behave_as_alone() {
    let Some(program) = Program::build("calls") else { return };
    for call in ["print", "transfer"] {
        assert_eq!(quietly(&mut program.run(&[], &[call])), quietly(&mut program.alone(&[call])));
    }
    let length = fs::metadata(program.folder().join("text")).unwrap().len();
    assert!(counted(&program, "print").abs_diff(length) < 16 << 10);
}

#[test]
fn an_error_that_the_pacers_sync_took_reaches_the_jobs_sync_once() {
    let Some(program) = Program::build("calls") else { return };
    let (_, shared) = without_pacer(&program, "print", None);
    for gate in shared.gates() {
        gate.open_for_good();
        gate.sync_error.store(libc::EIO, Relaxed);
    }
    let (printed, _) = without_pacer(&program, "syncfs", Some(&shared));
    assert_eq!(printed, "syncfs(folder): -1, errno 5\nsyncfs(folder): 0, errno 33\n");
}
