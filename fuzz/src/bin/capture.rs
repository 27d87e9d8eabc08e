//! Packet captures.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

/// pcap in microseconds and in nanoseconds, and pcapng.
const MAGICS: [u32; 3] = [0xa1b2_c3d4, 0xa1b2_3c4d, 0x0a0d_0d0a];

fuzz_target!(|file: &[u8]| -> Corpus {
    let starts = |magic: u32| [magic.to_le_bytes(), magic.to_be_bytes()];
    if !MAGICS.into_iter().flat_map(starts).any(|start| file.starts_with(&start)) {
        return Corpus::Reject;
    }
    unstall_fuzz::explain(file);
    Corpus::Keep
});
