use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const WINDOW: Bytes = Bytes::kib(256);
const MIB: u64 = 1 << 20;

fn unknown(_: Range<u64>) -> Option<Bytes> {
    None
}

fn sweep_by_guess(ledger: &mut Ledger) -> Vec<Range<u64>> {
    let step = || {
        let (range, dirty) = ledger.next(WINDOW, unknown)?;
        ledger.written(range.clone(), dirty);
        Some(range)
    };
    std::iter::from_fn(step).collect()
}

fn write(ledger: &mut Ledger, size: u64, position: u64) -> Bytes {
    let range = ledger.moved(size, Some(position));
    ledger.add(range, unknown)
}

#[test]
fn growth_is_written_in_order_one_window_at_a_time() {
    let mut ledger = Ledger::default();
    assert_eq!(write(&mut ledger, 600_000, 600_000), Bytes(602_112));
    assert_eq!(sweep_by_guess(&mut ledger), [0..262_144, 262_144..524_288, 524_288..602_112]);
    assert_eq!(ledger.dirty(), Bytes::ZERO);
    write(&mut ledger, 600_001, 600_001);
    assert_eq!(sweep_by_guess(&mut ledger).as_slice(), std::slice::from_ref(&(598_016..602_112)));
    assert!(!ledger.take_rewrite() && !ledger.is_scattered());
}

#[test]
fn a_stream_that_is_caught_inside_its_writes_is_no_rewrite() {
    let all_dirty = |range: Range<u64>| Some(Bytes(range.end) - Bytes(range.start));
    let mut ledger = Ledger::default();
    for end in (1..=16).map(|count| count * MIB) {
        for position in [end - MIB, end - MIB, end] {
            let range = ledger.moved(end, Some(position));
            ledger.add(range, all_dirty);
            assert!(!ledger.take_rewrite(), "at {end}");
        }
        ledger.cleaned(ledger.dirty());
    }
}

#[test]
fn a_second_pass_is_a_rewrite() {
    let mut ledger = Ledger::default();
    write(&mut ledger, 8 * MIB, 8 * MIB);
    sweep_by_guess(&mut ledger);
    assert!(!ledger.take_rewrite());
    assert_eq!(write(&mut ledger, 8 * MIB, 2 * MIB), Bytes::mib(2));
    assert!(ledger.take_rewrite());
    assert!(!ledger.take_rewrite());
}

#[test]
fn a_wrong_guess_is_swept_in_growing_strides() {
    let mut ledger = Ledger::default();
    write(&mut ledger, 1024 * MIB, 1024 * MIB);
    let mut steps = 0;
    while let Some((range, _)) = ledger.next(WINDOW, unknown) {
        ledger.written(range, Bytes::ZERO);
        steps += 1;
    }
    assert!((64..128).contains(&steps), "{steps}");
}

#[test]
fn old_data_and_holes_are_not_guessed_to_be_dirty() {
    let (whole, dirtied) = (0..9000 * MIB, Bytes::mib(5));
    assert_eq!(plausible(whole.clone(), Some(9000 * MIB), dirtied), 8995 * MIB..9000 * MIB);
    assert_eq!(plausible(whole, Some(5 * MIB), dirtied), 0..5 * MIB);
    assert_eq!(plausible(MIB..20 * MIB, None, Bytes::mib(99)), MIB..20 * MIB);
}

#[test]
fn the_gap_that_a_large_folio_leaves_is_crossed_in_three_counts() {
    for gap in (BLOCK..WINDOW.0).step_by(BLOCK as usize) {
        let counts = Cell::new(0);
        let count = |range: Range<u64>| {
            counts.set(counts.get() + 1);
            Bytes(range.end) - Bytes(range.start.max(gap))
        };
        assert_eq!(gather(0..8 * MIB, WINDOW, count), Some((gap..gap + WINDOW.0, WINDOW)));
        assert_eq!(counts.get(), 3);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_sweep_writes_every_dirty_page_in_bounded_windows(
        runs in prop::collection::vec((0u64..1 << 22, 1u64..200), 1..30),
    ) {
        let pages: BTreeSet<u64> = runs.iter().flat_map(|&(at, length)| at..at + length).collect();
        let pages = RefCell::new(pages);
        let count = |range: Range<u64>| {
            Some(Bytes(pages.borrow().range(range.start / BLOCK..range.end / BLOCK).count() as u64 * BLOCK))
        };
        let mut ledger = Ledger::default();
        let range = ledger.moved(BLOCK << 23, None);
        ledger.add(range, count);
        while let Some((range, dirty)) = ledger.next(WINDOW, count) {
            prop_assert_eq!(Some(dirty), count(range.clone()));
            prop_assert!(dirty <= WINDOW.scale(1.25) && range.end - range.start <= FLUSH_RANGE_MAX.0);
            pages.borrow_mut().retain(|page| !range.contains(&(page * BLOCK)));
            ledger.written(range, dirty);
            prop_assert_eq!(Some(ledger.dirty()), count(0..u64::MAX));
        }
        prop_assert!(pages.borrow().is_empty());
    }
}
