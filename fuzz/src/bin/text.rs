//! Pastes and logs, packed or not, through the rules to every form of output.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if !unstall_fuzz::text::is_for_sadf(file) {
        unstall_fuzz::explain(file);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, size_max: usize, seed: u32| {
    unstall_fuzz::text::mutate(data, size, size_max, seed)
});
