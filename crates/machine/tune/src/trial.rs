//! Which plans are worth trying, and which of them the measurements favour.

use serde::Serialize;

use crate::queue::seeks;
use crate::{Advice, Goal, Queue, Site, advise};

/// How much longer the window of the gentler queue is.
const GENTLE: u32 = 4;

/// A plan to try.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// What to call it.
    pub name: &'static str,
    /// What it changes.
    pub advice: Advice,
}

/// The present settings, and then each different plan, the mildest first.
pub fn candidates(site: &Site, goal: &Goal) -> Vec<Candidate> {
    let mut all = vec![Candidate { name: "as it is", advice: Advice::default() }];
    let full = advise(site, goal);
    let limits = advise(site, &Goal { queue: false, ..*goal });
    let latency = goal.latency.unwrap_or(Queue::usual_latency(seeks(&site.device)));
    let gentle = (full.plan != limits.plan).then(|| {
        advise(
            site,
            &Goal {
                latency: Some(latency.saturating_mul(GENTLE)),
                may_grow: goal.latency.is_some(),
                ..*goal
            },
        )
    });
    let values = |advice: &Advice| -> Vec<_> {
        advice.plan.changes.iter().map(|it| (it.key.clone(), it.proposed.clone())).collect()
    };
    let gentle = gentle.filter(|gentle| values(gentle) != values(&full));
    let limits = if full.plan == limits.plan { full.clone() } else { limits };
    let plans = [("limits", Some(limits)), ("medium queue", gentle), ("short queue", Some(full))];
    for (name, advice) in plans {
        let is_new = |new: &Advice| all.iter().all(|it| values(&it.advice) != values(new));
        all.extend(advice.filter(is_new).map(|advice| Candidate { name, advice }));
    }
    all
}

/// What is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    /// The p99 of a neighbour's commits, beside a stream.
    CommitP99,
    /// The sync after that stream.
    Tail,
    /// The stream and its sync.
    Stream,
    /// Rewriting a file, and the sync.
    Rewrite,
    /// The time for each of many parallel random reads: the inverse of their rate.
    Reads,
}

impl Figure {
    /// Every figure.
    pub const ALL: [Self; 5] =
        [Self::CommitP99, Self::Tail, Self::Stream, Self::Rewrite, Self::Reads];

    /// The least difference that matters: as a factor, and in seconds.
    fn margin(self) -> (f64, f64) {
        match self {
            Self::CommitP99 => (1.25, 0.01),
            Self::Tail => (1.25, 0.25),
            Self::Stream | Self::Rewrite => (1.1, 0.05),
            Self::Reads => (1.25, 0.0),
        }
    }
}

/// What one candidate measured, in seconds. Less is better for every figure.
#[derive(Clone, Debug, Default)]
pub struct Runs([Vec<f64>; Figure::ALL.len()]);

impl Runs {
    /// Adds the result of one run.
    pub fn record(&mut self, figure: Figure, seconds: f64) {
        let runs = &mut self.0[figure as usize];
        runs.push(seconds);
        runs.sort_by(f64::total_cmp);
    }

    /// The results, from best to worst.
    pub fn of(&self, figure: Figure) -> &[f64] {
        &self.0[figure as usize]
    }

    /// The middle result.
    pub fn median(&self, figure: Figure) -> Option<f64> {
        self.of(figure).get(self.of(figure).len() / 2).copied()
    }

    /// Whether every run was better than every run of `other`, and the middle one by a margin that
    /// matters. A single run shows nothing of the noise, so it beats nothing.
    pub fn beats(&self, other: &Self, figure: Figure) -> bool {
        let ([_, .., worst], [best, _, ..]) = (self.of(figure), other.of(figure)) else {
            return false;
        };
        let (factor, seconds) = figure.margin();
        let medians = self.median(figure).zip(other.median(figure));
        worst < best && medians.is_some_and(|(own, other)| own * factor + seconds < other)
    }
}

/// The place of the best of `runs`, which are in the order of [`candidates`].
///
/// To displace a milder candidate, one has to shorten the neighbour's wait or the tail. It is out
/// if anything but rewriting is worse than at present: that is the price of every cap.
pub fn choose(runs: &[Runs]) -> usize {
    const CURES: [Figure; 2] = [Figure::CommitP99, Figure::Tail];
    let mut best = 0;
    for (at, new) in runs.iter().enumerate().skip(1) {
        let harms = |figure| figure != Figure::Rewrite && runs[0].beats(new, figure);
        let wins = CURES.into_iter().any(|figure| new.beats(&runs[best], figure));
        let loses = CURES.into_iter().any(|figure| runs[best].beats(new, figure));
        if wins && !loses && !Figure::ALL.into_iter().any(harms) {
            best = at;
        }
    }
    best
}
