//! What the targets for text share.

use libfuzzer_sys::fuzzer_mutate;

/// The limits of the types that a figure may end up in, and what only looks like a figure.
const EXTREMES: [&str; 16] = [
    "0",
    "-1",
    "9999",
    "65536",
    "2147483647",
    "4294967295",
    "999999999999",
    "9223372036854775",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "999999999999999999999999999999999999999",
    "1e308",
    "NaN",
    "\u{e9}",
    "\\u001b<script>",
];

/// Whether `file` is an sa file, which sadf reads. That is another project's parser.
pub fn is_for_sadf(file: &[u8]) -> bool {
    matches!(file, [0x96, 0xd5, ..] | [0xd5, 0x96, ..])
}

/// A mutator, half of whose changes put an extreme figure in place of an ordinary one.
pub fn mutate(file: &mut [u8], size: usize, size_max: usize, seed: u32) -> usize {
    let changed = seed.is_multiple_of(2).then(|| plant_extreme(&file[..size], seed as usize / 2));
    crate::replace(file, changed.flatten(), size_max)
        .unwrap_or_else(|| fuzzer_mutate(file, size, size_max))
}

/// `file` with another figure in place of one of its own.
fn plant_extreme(file: &[u8], choice: usize) -> Option<Vec<u8>> {
    let mut runs: Vec<_> = file.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect();
    let from = (choice / EXTREMES.len()).checked_rem(runs.len())?;
    let figure = runs[from..].iter_mut().find(|run| run[0].is_ascii_digit())?;
    *figure = EXTREMES[choice % EXTREMES.len()].as_bytes();
    Some(runs.concat())
}
