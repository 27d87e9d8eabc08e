//! What the measurements mean, in plain words.

use std::time::Duration;

use serde::Serialize;
use unstall_text::duration;

use crate::symptom::{Effect, Symptom};
use crate::{Detailed, Details, NeighbourWaits, Outcome};

/// Pacing that takes this many times as long has a price worth weighing.
const COSTLY_RATIO: f64 = 1.25;
/// A shorter run gives too few operations to call a disk free of stalls.
const RUN_MIN: Duration = Duration::from_secs(1);

/// The result in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The stock run did not stall.
    NoStall,
    /// It stalled, and pacing clearly relieved every symptom at little cost.
    Helped,
    /// Pacing helped with some symptoms only, only a little, or at a high cost.
    Mixed,
    /// Pacing relieved no symptom.
    NotHelped,
    /// The stock run was too short to tell.
    Inconclusive,
}

/// The verdict, and the sentences that give its grounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conclusion {
    /// The result in one word.
    pub verdict: Verdict,
    /// A headline, then the evidence.
    pub sentences: Vec<String>,
}

/// Compares a stock and a paced run of one job, given the neighbours' waits on the idle disk.
pub fn conclude(idle: &NeighbourWaits, stock: &Outcome, paced: &Outcome) -> Conclusion {
    let plain = |outcome: &Outcome| Detailed { figures: outcome.clone(), details: Details::new() };
    conclude_in_detail(idle, &plain(stock), &plain(paced))
}

/// [`conclude`], which with the details can also tell that a few long waits set a p99.
#[doc(hidden)]
pub fn conclude_in_detail(
    idle: &NeighbourWaits,
    stock: &Detailed<Outcome>,
    paced: &Detailed<Outcome>,
) -> Conclusion {
    let mut notable = Symptom::all(idle, stock, paced);
    notable.retain(|symptom| symptom.stalled() || symptom.effect() == Effect::Worse);
    let (stock, paced) = (&stock.figures, &paced.figures);
    let ratio = paced.total.div_duration_f64(stock.total);
    let costly = ratio > COSTLY_RATIO;
    let effects = || notable.iter().map(Symptom::effect);
    let verdict = if !notable.iter().any(Symptom::stalled) {
        if stock.total < RUN_MIN { Verdict::Inconclusive } else { Verdict::NoStall }
    } else if effects().all(|effect| matches!(effect, Effect::Unclear | Effect::Worse)) {
        Verdict::NotHelped
    } else if !costly
        && effects().all(|effect| matches!(effect, Effect::Large | Effect::AllButPauses))
    {
        Verdict::Helped
    } else {
        Verdict::Mixed
    };

    let mut sentences = vec![headline(verdict, &notable, costly, stock)];
    if verdict != Verdict::Inconclusive {
        sentences.extend(notable.iter().flat_map(Symptom::sentences));
        if verdict != Verdict::NoStall || costly {
            sentences.push(format!("The paced job took {ratio:.2} times as long."));
        }
    }
    if paced.pacer.as_ref().is_some_and(|report| report.devices.is_empty()) {
        sentences.push("The pacer saw no buffered writes from this job.".into());
    }
    Conclusion { verdict, sentences }
}

/// What pacing did, where it did some good.
fn gain(notable: &[Symptom], costly: bool) -> String {
    let any = |effect| notable.iter().any(|symptom| symptom.effect() == effect);
    let has_price = costly || any(Effect::Worse);
    if any(Effect::Small) {
        let small = notable.iter().filter(|symptom| symptom.effect() == Effect::Small);
        let subjects: Vec<_> = small.map(|symptom| symptom.subject.as_str()).collect();
        let is_all = subjects.len() == notable.len();
        let whose = if is_all { String::new() } else { format!(" for {}", subjects.join(" and ")) };
        let price = if has_price { ", and has a price" } else { "" };
        format!("the gain from pacing is small{whose}{price}")
    } else if has_price || any(Effect::Unclear) {
        "pacing is a trade-off".into()
    } else if any(Effect::AllButFewWaits) {
        "pacing helps with most waits, but not the longest".into()
    } else if any(Effect::AllButPauses) {
        "pacing helps, but the disk's own pauses set the p99".into()
    } else {
        "pacing helps".into()
    }
}

fn headline(verdict: Verdict, notable: &[Symptom], costly: bool, stock: &Outcome) -> String {
    match verdict {
        Verdict::Helped | Verdict::Mixed => {
            format!("This job stalls this disk, and {}.", gain(notable, costly))
        }
        Verdict::NotHelped => "This job stalls this disk, and pacing did not help.".into(),
        Verdict::Inconclusive => format!(
            "Too short to tell: the job and its sync were over in {}. Write more.",
            duration(stock.total)
        ),
        Verdict::NoStall => {
            let worst = stock.waits.values().map(|waits| waits.p99).max();
            let worst = worst.map(|p99| format!(" and the worst p99 {}", duration(p99)));
            let tail = duration(stock.tail);
            format!("No stall here: unpaced, the tail was {tail}{}.", worst.unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Detail, Neighbour, PacerReport, Waits};

    fn waits(commit_ms: u64, read_ms: u64) -> NeighbourWaits {
        let flat = |ms| {
            let time = Duration::from_millis(ms);
            Waits { count: 200, p50: time, p99: time, max: time }
        };
        [(Neighbour::Commit, flat(commit_ms)), (Neighbour::Read, flat(read_ms))].into()
    }

    /// From the total, the tail, and the commit and read p99, in milliseconds.
    fn outcome([total, tail, commit, read]: [u64; 4]) -> Outcome {
        let (total, tail) = (Duration::from_millis(total), Duration::from_millis(tail));
        Outcome { total, tail, waits: waits(commit, read), ..Outcome::default() }
    }

    fn read(stock: [u64; 4], paced: [u64; 4]) -> Conclusion {
        conclude(&waits(5, 1), &outcome(stock), &outcome(paced))
    }

    const STALL: [u64; 4] = [10_000, 9_500, 3_700, 20];

    #[test]
    fn a_cure_is_stated_with_its_figures_and_its_cost() {
        let conclusion = read(STALL, [10_200, 10, 15, 9]);
        assert_eq!(conclusion.verdict, Verdict::Helped);
        assert_eq!(
            conclusion.sentences[1..],
            [
                "Pacing cut the commit neighbour's p99 from 3.7 s to 15 ms.",
                "Pacing cut the tail from 9.5 s to 10 ms.",
                "The paced job took 1.02 times as long.",
            ]
        );
    }

    #[test]
    fn help_that_is_partial_costly_or_harms_another_is_mixed() {
        for paced in [[10_000, 10, 3_000, 9], [17_000, 10, 15, 9], [10_000, 10, 15, 400]] {
            assert_eq!(read(STALL, paced).verdict, Verdict::Mixed, "{paced:?}");
        }
    }

    #[test]
    fn a_halved_wait_that_is_still_a_stall_is_a_small_gain() {
        let small = read([10_000, 900, 761, 2], [10_000, 10, 363, 2]);
        assert_eq!(small.verdict, Verdict::Mixed);
        assert_eq!(
            small.sentences[0],
            "This job stalls this disk, and the gain from pacing is small."
        );
        assert!(small.sentences[1].contains("from 761 ms to 363 ms, a small gain"));
        let cured_tail = read([10_000, 9_000, 761, 2], [10_000, 10, 363, 2]);
        assert!(cured_tail.sentences[0].ends_with("is small for the commit neighbour."));
        assert_eq!(read(STALL, [10_000, 10, 363, 2]).verdict, Verdict::Helped);
    }

    /// A p99 of 260 ms stock and 210 ms paced, and a stock p90 of 200 ms.
    fn with_long_waits(paced_p90_ms: u64, long_waits: usize, in_pauses: usize) -> Conclusion {
        let run = |p99_ms, p90_ms| {
            let p90 = Duration::from_millis(p90_ms);
            let detail = Detail { p90, long_waits, long_waits_in_pauses: in_pauses };
            Detailed {
                figures: outcome([10_000, 900, p99_ms, 2]),
                details: [(Neighbour::Commit, detail)].into(),
            }
        };
        conclude_in_detail(&waits(1, 1), &run(260, 200), &run(210, paced_p90_ms))
    }

    #[test]
    fn pauses_of_the_disk_do_not_hide_a_cured_p90() {
        let Conclusion { verdict, sentences } = with_long_waits(10, 4, 3);
        assert_eq!(verdict, Verdict::Helped);
        assert!(sentences[0].ends_with("but the disk's own pauses set the p99."));
        assert_eq!(sentences[1], "Pacing cut the commit neighbour's p90 from 200 ms to 10 ms.");
        assert!(
            sentences[3].starts_with("A few long pauses") && sentences[3].contains("3 of the 4")
        );
    }

    #[test]
    fn the_disk_is_blamed_only_on_evidence() {
        let unexplained = with_long_waits(10, 4, 2);
        assert_eq!(unexplained.verdict, Verdict::Mixed);
        assert!(unexplained.sentences[3].starts_with("4 separate long waits"));
        assert!(!unexplained.sentences.concat().contains("pause"));
        assert_eq!(with_long_waits(10, 30, 30).verdict, Verdict::NotHelped, "not a few");
        assert_eq!(with_long_waits(120, 4, 4).verdict, Verdict::NotHelped, "p90 not cured");
    }

    #[test]
    fn a_gain_within_chance_is_not_called_help() {
        assert_eq!(read(STALL, [10_000, 8_000, 2_500, 20]).verdict, Verdict::NotHelped);
    }

    #[test]
    fn a_long_tail_alone_is_a_stall() {
        assert_eq!(read([10_000, 9_000, 8, 2], [10_000, 500, 8, 2]).verdict, Verdict::Helped);
    }

    #[test]
    fn no_stall_still_owns_up_to_harm() {
        let calm = [4_000, 900, 30, 2];
        let harmless = read(calm, [4_100, 10, 6, 2]);
        assert_eq!(
            harmless.sentences,
            ["No stall here: unpaced, the tail was 900 ms and the worst p99 30 ms."]
        );
        let harmful = read(calm, [8_000, 10, 300, 2]);
        assert_eq!(harmful.verdict, Verdict::NoStall);
        assert!(harmful.sentences[1].starts_with("Pacing raised the commit"));
        assert!(harmful.sentences[2].contains("2.00 times"));
    }

    #[test]
    fn a_disk_that_is_as_slow_when_idle_is_not_stalled() {
        let run = outcome([10_000, 500, 250, 2]);
        assert_eq!(conclude(&waits(200, 1), &run, &run).verdict, Verdict::NoStall);
    }

    #[test]
    fn a_short_run_proves_nothing_and_an_unseen_job_is_named() {
        let run = outcome([200, 100, 6, 2]);
        let paced = Outcome { pacer: Some(PacerReport::default()), ..run.clone() };
        let conclusion = conclude(&waits(5, 1), &run, &paced);
        assert_eq!(conclusion.verdict, Verdict::Inconclusive);
        assert!(conclusion.sentences[1].contains("saw no buffered writes"));
    }
}
