//! The ELF header or `#!` line by which the shim decides whether to enter a program.
//!
//! It changes its working folder, so give it absolute paths, as `fuzz/run` does.
#![no_main]

use std::{env, fs};

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(
    init: env::set_current_dir(unstall_fuzz::scratch()).expect("our own folder"),
    |file: &[u8]| -> Corpus {
        let is_script = file.starts_with(b"#!");
        // The interpreter would be a file of the machine.
        if is_script && file.contains(&b'/') {
            return Corpus::Reject;
        }
        fs::write("p", file).expect("a writable file");
        if unstall_shim::accepts_shim(c"p", None) {
            assert!(file.starts_with(b"\x7fELF"), "the shim enters what is no program");
        }
        Corpus::Keep
    }
);
