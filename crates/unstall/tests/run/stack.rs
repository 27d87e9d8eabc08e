//! The shim needs next to no stack, and leaves nothing behind in a parent that shares its memory.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::compiled::Program;
use crate::support::quietly;
use crate::symbols::wrapped;

/// The most that the shim may add to a call.
const ADDED_BYTES_MAX: usize = 768;

fn depths(mut command: Command) -> BTreeMap<String, usize> {
    let parse = |line: &str| {
        let (call, bytes) = line.split_once(' ').unwrap();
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
        let most = *added.values().max().unwrap();
        println!("{options:?}: {added:?}");
        assert!((1..=ADDED_BYTES_MAX).contains(&most), "{options:?} adds {most} bytes");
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
