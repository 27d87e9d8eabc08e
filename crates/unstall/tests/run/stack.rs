//! The shim needs next to no stack, and leaves nothing behind in a parent that shares its memory.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::compiled::Program;
use crate::support::quietly;
use crate::symbols::wrapped;

/// The most that the shim may add to a call.
const ADDED_BYTES_MAX: usize = 768;
/// The same for the calls that both read and write.
const TRANSFER_BYTES_MAX: usize = 1024;
const TRANSFERS: [&str; 4] = ["copy_file_range", "sendfile", "sendfile64", "splice"];

fn depths(mut command: Command) -> BTreeMap<String, usize> {
    let parse = |line: &str| {
        let (call, bytes) = line.trim_start().split_once(' ').unwrap();
        (call.to_owned(), bytes.parse().unwrap())
    };
    quietly(&mut command).lines().map(parse).collect()
}

#[test]
fn no_call_takes_much_more_stack_than_alone() {
    let Some(program) = Program::build("stack") else { return };
    let alone = depths(program.alone(&["depths"]));
    for options in [&[][..], &["--drop-cache"]] {
        let paced = depths(program.run(options, &["depths"]));
        let added = alone.iter().map(|(call, bytes)| (call, paced[call].saturating_sub(*bytes)));
        let added: BTreeMap<_, _> = added.collect();
        println!("{options:?}: {added:?}");
        assert!(added.values().any(|&bytes| bytes > 0));
        for (call, bytes) in added {
            let most =
                if TRANSFERS.contains(&&**call) { TRANSFER_BYTES_MAX } else { ADDED_BYTES_MAX };
            assert!(bytes <= most, "{options:?} adds {bytes} bytes to {call}");
        }
    }

    // `sync` would wait for every disk of the machine. `umount` takes the same way through the shim.
    let unmeasured = wrapped().into_keys().filter(|call| !alone.contains_key(call));
    assert_eq!(unmeasured.collect::<BTreeSet<_>>(), BTreeSet::from(["sync".to_owned()]));
}

#[test]
fn a_program_can_be_started_from_a_small_stack() {
    let Some(program) = Program::build("stack") else { return };
    for args in [["handler", "8"], ["handler", "12"], ["clone", "1"], ["clone", "4"]] {
        program.same_with_shim(&args);
    }
}

#[test]
fn threads_that_vfork_neither_leak_nor_mix_up_their_environments() {
    let Some(program) = Program::build("vfork") else { return };
    assert!(program.same_with_shim(&[]).contains("memory steady"));
}
