//! The figures that show a stall, and what pacing did to each.

use std::time::Duration;

use unstall_text::duration;

use crate::{Detail, Detailed, NeighbourWaits, Outcome};

/// A neighbour is stalled when its p99 is at least this long, and `STALL_FACTOR` times its idle p99.
const STALL_WAIT: Duration = Duration::from_millis(100);
const STALL_FACTOR: u32 = 3;
/// A tail this long is a stall even if no neighbour waits: twice the backlog that pacing aims for.
const STALL_TAIL: Duration = Duration::from_secs(2);
/// Single runs differ by less than this factor through chance alone.
const CLEAR_FACTOR: u32 = 2;
/// A gain below this factor is small, unless it ends the stall.
const LARGE_FACTOR: u32 = 4;
/// More long waits than this in one run are not "a few".
const FEW_WAITS_MAX: usize = 10;

/// What pacing did to a symptom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It ended the stall, or cut it by `LARGE_FACTOR`.
    Large,
    /// It cured the p90, and pauses of the disk set the p99.
    AllButPauses,
    /// It cured the p90, and a few long waits of unknown cause set the p99.
    AllButFewWaits,
    /// It halved the figure, which still shows a stall.
    Small,
    Unclear,
    Worse,
}

/// One figure that shows a stall when it reaches `limit`.
pub(crate) struct Symptom {
    /// Such as "the commit neighbour" or "the tail".
    pub(crate) subject: String,
    /// What follows `subject` in the figure's name.
    statistic: &'static str,
    limit: Duration,
    stock: Duration,
    paced: Duration,
    /// Of the stock run and of the paced one.
    details: Option<(Detail, Detail)>,
}

impl Symptom {
    /// Each neighbour's p99, then the tail.
    pub(crate) fn all(
        idle: &NeighbourWaits,
        stock: &Detailed<Outcome>,
        paced: &Detailed<Outcome>,
    ) -> Vec<Self> {
        let waits = stock.figures.waits.iter().filter_map(|(kind, waits)| {
            let usual = idle.get(kind).map(|idle| idle.p99).unwrap_or_default();
            Some(Self {
                subject: format!("the {} neighbour", kind.name()),
                statistic: "'s p99",
                limit: STALL_WAIT.max(usual.saturating_mul(STALL_FACTOR)),
                stock: waits.p99,
                paced: paced.figures.waits.get(kind)?.p99,
                details: stock.details.get(kind).copied().zip(paced.details.get(kind).copied()),
            })
        });
        let tail = Self {
            subject: "the tail".into(),
            statistic: "",
            limit: STALL_TAIL,
            stock: stock.figures.tail,
            paced: paced.figures.tail,
            details: None,
        };
        waits.chain([tail]).collect()
    }

    pub(crate) fn stalled(&self) -> bool {
        self.stock >= self.limit
    }

    pub(crate) fn effect(&self) -> Effect {
        match (self.effect_on_figure(), self.cured_p90()) {
            (Effect::Small | Effect::Unclear, Some((_, paced))) if is_set_by_pauses(paced) => {
                Effect::AllButPauses
            }
            (Effect::Small | Effect::Unclear, Some(_)) => Effect::AllButFewWaits,
            (effect, _) => effect,
        }
    }

    fn effect_on_figure(&self) -> Effect {
        if self.stalled() && self.paced <= self.stock / CLEAR_FACTOR {
            let is_large = self.paced < self.limit || self.paced <= self.stock / LARGE_FACTOR;
            if is_large { Effect::Large } else { Effect::Small }
        } else if self.paced >= self.limit && self.stock <= self.paced / CLEAR_FACTOR {
            Effect::Worse
        } else {
            Effect::Unclear
        }
    }

    /// The details, if pacing cured a long p90, and a few long waits keep the p99 far above it.
    fn cured_p90(&self) -> Option<(Detail, Detail)> {
        self.details.filter(|(stock, paced)| {
            let was_long = stock.p90 >= self.limit / CLEAR_FACTOR;
            let is_cured = paced.p90 < self.limit && paced.p90 <= stock.p90 / LARGE_FACTOR;
            let stands_out = self.paced >= self.limit && paced.p90 <= self.paced / LARGE_FACTOR;
            was_long && is_cured && stands_out && paced.long_waits <= FEW_WAITS_MAX
        })
    }

    pub(crate) fn sentences(&self) -> Vec<String> {
        let Some((stock, paced)) = self.cured_p90() else { return vec![self.figure_sentence()] };
        let (from, to) = (duration(stock.p90), duration(paced.p90));
        let gain = format!("Pacing cut {}'s p90 from {from} to {to}.", self.subject);
        vec![gain, self.figure_sentence(), cause_sentence(paced)]
    }

    fn figure_sentence(&self) -> String {
        let name = format!("{}{}", self.subject, self.statistic);
        let (stock, paced) = (duration(self.stock), duration(self.paced));
        match self.effect_on_figure() {
            Effect::Large => format!("Pacing cut {name} from {stock} to {paced}."),
            Effect::Small => format!(
                "Pacing cut {name} from {stock} to {paced}, a small gain: that is still a stall."
            ),
            Effect::Worse => format!("Pacing raised {name} from {stock} to {paced}."),
            Effect::Unclear | Effect::AllButPauses | Effect::AllButFewWaits => {
                format!("Pacing made no clear difference to {name}: {stock} stock, {paced} paced.")
            }
        }
    }
}

fn is_set_by_pauses(detail: Detail) -> bool {
    detail.long_waits_in_pauses > detail.long_waits / 2
}

fn cause_sentence(paced: Detail) -> String {
    let Detail { long_waits, long_waits_in_pauses, .. } = paced;
    match (is_set_by_pauses(paced), long_waits) {
        (true, 1) => {
            "One long pause of the disk set the paced p99: it finished no read or write for \
                      most of that wait."
                .into()
        }
        (true, _) => format!(
            "A few long pauses of the disk set the paced p99: it finished no read or write for \
             most of {long_waits_in_pauses} of the {long_waits} long waits."
        ),
        (false, 1) => "One long wait set the paced p99; its cause is not known.".into(),
        (false, _) => {
            format!("{long_waits} separate long waits set the paced p99; their cause is not known.")
        }
    }
}
