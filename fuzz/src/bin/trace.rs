//! The text of a tracefs instance. A byte 0 ends a reading.
#![no_main]
#![allow(dead_code, reason = "the parsers are private, so their files are included whole")]

#[path = "../../../crates/evidence/collect/src/exact/events.rs"]
mod events;
#[path = "../../../crates/evidence/collect/src/exact/syncs.rs"]
mod syncs;

use std::time::Duration;

/// What `events` expects of the module above it.
struct Pause {
    bdi: String,
    pid: u32,
    time: Duration,
}

libfuzzer_sys::fuzz_target!(|trace: &[u8]| {
    let mut syncs = syncs::Syncs::default();
    for (mut pipe, second) in trace.split(|byte| *byte == 0).zip(1..) {
        let pauses = events::sum(&mut pipe, &mut syncs);
        assert!(pipe.is_empty(), "events were left in the pipe");
        assert!(pauses.iter().flatten().all(|pause| !pause.time.is_zero()));
        let calls = syncs.finish(Duration::from_secs(second));
        assert!(calls.is_sorted_by(|one, next| one.took >= next.took));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, size_max: usize, seed: u32| {
    unstall_fuzz::text::mutate(data, size, size_max, seed)
});
