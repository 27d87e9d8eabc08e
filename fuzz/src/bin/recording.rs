//! Recordings. Checksums would turn away nearly every change, so most changes are made inside a
//! block, which is then framed again as docs/record.md describes.
#![no_main]

use std::hash::{DefaultHasher, Hasher};

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};

const MAGIC: &[u8] = b"\xF5unstall";
const HEADER: usize = 26;
const PLAIN_MAX: usize = 32 << 10;
/// In a shape: the next number.
const NUMBER: u8 = 1;

fuzz_target!(|file: &[u8]| -> Corpus {
    if !file.starts_with(MAGIC) {
        return Corpus::Reject;
    }
    unstall_fuzz::explain(file);
    Corpus::Keep
});

fuzz_mutator!(|file: &mut [u8], size: usize, size_max: usize, seed: u32| {
    let mut hasher = DefaultHasher::new();
    let mut below = |limit: usize| {
        hasher.write_u32(seed);
        hasher.finish() as usize % limit.max(1)
    };
    let changed = if below(16) == 0 { None } else { change_block(&file[..size], &mut below) };
    unstall_fuzz::replace(file, changed, size_max)
        .unwrap_or_else(|| fuzzer_mutate(file, size, size_max))
});

/// `file` with other content in one of its blocks.
fn change_block(file: &[u8], below: &mut impl FnMut(usize) -> usize) -> Option<Vec<u8>> {
    let starts: Vec<_> = (0..file.len()).filter(|&at| file[at..].starts_with(MAGIC)).collect();
    let (before, block) = file.split_at(*starts.get(below(starts.len()))?);
    let (header, rest) = block.split_at_checked(HEADER)?;
    let length = u32::from_le_bytes(*header[10..].first_chunk()?);
    let (stored, after) = rest.split_at_checked(length as usize)?;

    let mut plain = vec![0; PLAIN_MAX];
    let size = lz4_flex::block::decompress_into(stored, &mut plain).ok()?;
    if below(3) == 0 {
        let size = fuzzer_mutate(&mut plain, size, PLAIN_MAX);
        plain.truncate(size);
    } else {
        plain = plant_extremes(&plain[..size], below)?;
    }
    let stored = lz4_flex::block::compress(&plain);

    let words = [stored.len() as u32, plain.len() as u32, crc32fast::hash(&stored)];
    let header = [&header[..10], words.map(u32::to_le_bytes).as_flattened()].concat();
    Some([before, &header, &crc32fast::hash(&header).to_le_bytes(), &stored, after].concat())
}

/// Makes a few counters take huge steps, in the first value of a block or in all of them.
fn plant_extremes(mut plain: &[u8], below: &mut impl FnMut(usize) -> usize) -> Option<Vec<u8>> {
    let mut steps = Vec::new();
    for _ in 0..=below(4) {
        let (lowest, more) = (0xfe + below(2) as u8, [0, 2, 3, 4, 6, 7, 8, 8][below(8)]);
        let (reach, highest) = (4 << below(8), if more == 8 { 1 } else { 1 << below(7) });
        steps.push((below(reach), [vec![lowest], vec![0xff; more], vec![highest]].concat()));
    }
    let (mut new, is_repeated) = (Vec::new(), below(2) == 0);
    while !plain.is_empty() {
        let length = take_number(&mut plain)?;
        let size = length.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        let shape = plain.split_off(..size)?;
        new.extend([length, shape].concat());
        for at in 0..shape.iter().filter(|tag| **tag == NUMBER).count() {
            let old = take_number(&mut plain)?;
            new.extend(steps.iter().find(|step| step.0 == at).map_or(old, |step| &step.1));
        }
        steps.retain(|_| is_repeated);
    }
    Some(new)
}

fn take_number<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let last = bytes.iter().position(|byte| *byte < 0x80)?;
    bytes.split_off(..=last)
}
