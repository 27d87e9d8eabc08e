//! A deterministic simulation: the real engine, under seeded callers, threads, time and faults.
//!
//! `UNSTALL_SEEDS=100000` runs more seeds, and `UNSTALL_SEED=7` replays one.

mod call;
mod cases;
mod cells;
mod disk;
mod machine;
mod model;
mod plan;
mod policy;
mod promises;
mod random;
mod trial;

use std::{env, panic};

use self::trial::Totals;

const SEEDS: u64 = 400;

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

fn run(seeds: impl Iterator<Item = u64>) -> Totals {
    let mut totals = Totals::default();
    for seed in seeds {
        let trial = panic::AssertUnwindSafe(|| trial::run(seed, &mut totals));
        assert!(panic::catch_unwind(trial).is_ok(), "replay this with UNSTALL_SEED={seed}");
    }
    totals
}

#[test]
fn the_contract_holds_under_any_schedule_and_fault() {
    if let Some(seed) = setting("UNSTALL_SEED") {
        return println!("{:?}", run(seed..=seed).0);
    }
    let Totals(totals) = run(0..setting("UNSTALL_SEEDS").unwrap_or(SEEDS));
    println!("{totals:?}");
    let rare = [
        "overlapping syncs",
        "crashes",
        "faults",
        "refusals",
        "resends",
        "evictions",
        "waits for room",
    ];
    for what in rare.into_iter().chain([
        "commits",
        "checkpoints",
        "retries",
        "discards",
        "background syncs",
    ]) {
        assert!(totals.get(what) > Some(&0), "too few seeds to reach any {what}");
    }
}

#[test]
fn a_seed_replays() {
    assert_eq!(run(0..10), run(0..10));
    assert_ne!(run(0..10), run(10..20));
}
