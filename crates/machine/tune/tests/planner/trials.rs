//! What is tried, and what is recommended.

use unstall_tune::trial::{Figure, Runs, candidates, choose};

use crate::fixture::*;

/// The p99, tail, stream, rewrite and read times, each measured at these multiples.
fn noisy(figures: [f64; 5], noise: &[f64]) -> Runs {
    let mut runs = Runs::default();
    for (figure, seconds) in Figure::ALL.into_iter().zip(figures) {
        noise.iter().for_each(|factor| runs.record(figure, seconds * factor));
    }
    runs
}

fn best(all: &[[f64; 5]]) -> usize {
    choose(&Vec::from_iter(all.iter().map(|&figures| noisy(figures, &[1.02, 0.98, 1.0]))))
}

const STOCK: [f64; 5] = [3.0, 4.0, 4.0, 2.0, 0.001];
const CAPPED: [f64; 5] = [1.0, 0.7, 4.0, 8.0, 0.001];

#[test]
fn no_plan_is_tried_twice() {
    let names = |site| Vec::from_iter(candidates(&site, &goal(40)).into_iter().map(|it| it.name));
    assert_eq!(names(plain()), ["as it is", "limits", "medium queue", "short queue"]);
    assert_eq!(names(before_strict_caps(plain())), ["as it is", "medium queue", "short queue"]);
    assert_eq!(
        names(site(vec![disk("sda", &[("queue/zoned", "host-aware")])])),
        ["as it is", "limits"]
    );
}

#[test]
fn a_clear_win_is_recommended_and_a_tie_goes_to_the_milder_plan() {
    assert_eq!(best(&[STOCK, CAPPED, [0.07, 0.7, 4.1, 8.0, 0.001]]), 2);
    assert_eq!(best(&[STOCK, CAPPED, [0.9, 0.6, 4.0, 8.0, 0.001]]), 1);
    assert_eq!(best(&[STOCK, STOCK]), 0);
}

#[test]
fn slower_streams_or_reads_rule_a_plan_out() {
    assert_eq!(best(&[STOCK, CAPPED, [0.07, 0.7, 5.0, 8.0, 0.001]]), 1);
    assert_eq!(best(&[STOCK, CAPPED, [0.07, 0.7, 4.0, 8.0, 0.004]]), 1);
}

#[test]
fn a_win_within_the_noise_is_none() {
    for noise in [&[0.3, 1.0, 3.0][..], &[1.0]] {
        assert_eq!(choose(&[noisy(STOCK, noise), noisy(CAPPED, noise)]), 0);
    }
}
