//! What the measurements mean, in plain words.

use std::time::Duration;

use serde::Serialize;
use unstall_text::duration;

use crate::{NeighbourWaits, Outcome};

/// A neighbour is stalled when its p99 is at least this long, and `STALL_FACTOR` times its idle p99.
const STALL_WAIT: Duration = Duration::from_millis(100);
const STALL_FACTOR: u32 = 3;
/// A tail this long is a stall even if no neighbour waits: twice the backlog that pacing aims for.
const STALL_TAIL: Duration = Duration::from_secs(2);
/// Single runs differ by less than this factor through chance alone.
const CLEAR_FACTOR: u32 = 2;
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
    /// It stalled, and pacing at least halved every symptom at little cost.
    Helped,
    /// Pacing helped with some symptoms only, or at a high cost.
    Mixed,
    /// Pacing halved no symptom.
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

/// One figure that shows a stall when it reaches `limit`.
struct Symptom {
    name: String,
    limit: Duration,
    stock: Duration,
    paced: Duration,
}

impl Symptom {
    fn stalled(&self) -> bool {
        self.stock >= self.limit
    }

    fn relieved(&self) -> bool {
        self.stalled() && self.paced <= self.stock / CLEAR_FACTOR
    }

    fn worsened(&self) -> bool {
        self.paced >= self.limit && self.stock <= self.paced / CLEAR_FACTOR
    }

    fn sentence(&self) -> String {
        let (name, stock, paced) = (&self.name, duration(self.stock), duration(self.paced));
        if self.relieved() {
            format!("Pacing cut {name} from {stock} to {paced}.")
        } else if self.worsened() {
            format!("Pacing raised {name} from {stock} to {paced}.")
        } else {
            format!("Pacing made no clear difference to {name}: {stock} stock, {paced} paced.")
        }
    }
}

/// Compares a stock and a paced run of one job, given the neighbours' waits on the idle disk.
pub fn conclude(idle: &NeighbourWaits, stock: &Outcome, paced: &Outcome) -> Conclusion {
    let symptoms = symptoms(idle, stock, paced);
    let ratio = paced.total.div_duration_f64(stock.total);
    let costly = ratio > COSTLY_RATIO;
    let notable: Vec<_> = symptoms.iter().filter(|s| s.stalled() || s.worsened()).collect();
    let verdict = if !symptoms.iter().any(Symptom::stalled) {
        if stock.total < RUN_MIN { Verdict::Inconclusive } else { Verdict::NoStall }
    } else if !notable.iter().any(|symptom| symptom.relieved()) {
        Verdict::NotHelped
    } else if costly || !notable.iter().all(|symptom| symptom.relieved()) {
        Verdict::Mixed
    } else {
        Verdict::Helped
    };

    let mut sentences = vec![headline(verdict, stock)];
    if verdict != Verdict::Inconclusive {
        sentences.extend(notable.iter().map(|symptom| symptom.sentence()));
        if verdict != Verdict::NoStall || costly {
            sentences.push(format!("The paced job took {ratio:.2} times as long."));
        }
    }
    if paced.pacer.as_ref().is_some_and(|report| report.devices.is_empty()) {
        sentences.push("The pacer saw no buffered writes from this job.".into());
    }
    Conclusion { verdict, sentences }
}

fn symptoms(idle: &NeighbourWaits, stock: &Outcome, paced: &Outcome) -> Vec<Symptom> {
    let waits = stock.waits.iter().filter_map(|(kind, waits)| {
        let usual = idle.get(kind).map(|idle| idle.p99).unwrap_or_default();
        Some(Symptom {
            name: format!("the {} neighbour's p99", kind.name()),
            limit: STALL_WAIT.max(usual.saturating_mul(STALL_FACTOR)),
            stock: waits.p99,
            paced: paced.waits.get(kind)?.p99,
        })
    });
    let name = "the tail".into();
    waits
        .chain([Symptom { name, limit: STALL_TAIL, stock: stock.tail, paced: paced.tail }])
        .collect()
}

fn headline(verdict: Verdict, stock: &Outcome) -> String {
    match verdict {
        Verdict::Helped => "This job stalls this disk, and pacing helps.".into(),
        Verdict::Mixed => "This job stalls this disk, and pacing is a trade-off.".into(),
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
    use crate::{Neighbour, PacerReport, Waits};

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
    fn a_small_gain_is_not_called_help() {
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
