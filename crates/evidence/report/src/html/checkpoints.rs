//! The band along the top of each chart, which shows what the checkpointer was doing.

use std::fmt::{self, Write};

use unstall_timeline::{Phase, Time, Timeline, What};

use super::axis::COLUMNS;
use super::stretch::Stretch;

/// Its edges, above the chart and in the units of its paths.
const TOP: i32 = -14;
const BOTTOM: i32 = -4;
/// Each phase's class in the style sheet.
const CLASSES: [(Phase, &str); 2] = [(Phase::Writing, "c5"), (Phase::Syncing, "c1")];

pub const LEGEND: &str = " Above each chart, a checkpoint <i class=\"c5\"></i>writes or \
    <i class=\"c1\"></i>syncs.";

/// The phase in each column. A sync shows however short it was.
#[derive(Default)]
pub struct Band(Vec<Phase>);

impl Band {
    /// From the log's checkpoints, and from readings of the server.
    pub fn of(timeline: &Timeline, stretch: &Stretch) -> Self {
        let (axis, mut columns) = (&stretch.axis, vec![Phase::Idle; COLUMNS]);
        let mut paint = |phase, from: Time, to: Time| {
            if phase != Phase::Idle && from.0 <= axis.range.end && to.0 >= axis.range.start {
                let start = axis.column(from.0).min(COLUMNS - 1);
                let span = columns[start..axis.column(to.0).max(start + 1)].iter_mut();
                span.filter(|old| **old != Phase::Syncing).for_each(|old| *old = phase);
            }
        };
        for event in timeline.events.iter().filter(|it| stretch.inputs.contains(&it.origin.input)) {
            if let (What::Checkpoint(checkpoint), Some(end)) = (&event.what, event.time) {
                paint(Phase::Writing, end - checkpoint.total, end);
                paint(Phase::Syncing, end - checkpoint.sync, end);
            }
        }
        let mut was_syncing = false;
        for tick in timeline.ticks.iter().filter(|it| stretch.inputs.contains(&it.origin.input)) {
            let Some(database) = &tick.database else { continue };
            paint(database.phase.unwrap_or_default(), tick.time - tick.interval, tick.time);
            // A sync can also fall between two readings.
            if let Some(sync) = database.synced_for.filter(|_| !was_syncing) {
                paint(Phase::Syncing, tick.time - sync, tick.time);
            }
            was_syncing = database.phase == Some(Phase::Syncing);
        }
        Self(columns)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|phase| *phase == Phase::Idle)
    }

    pub fn draw(&self, out: &mut String) -> fmt::Result {
        for (phase, class) in CLASSES.into_iter().filter(|(phase, _)| self.0.contains(phase)) {
            write!(out, "<path class=\"band {class}\" d=\"")?;
            let mut end = 0;
            for run in self.0.chunk_by(|one, next| one == next) {
                end += run.len();
                if run[0] == phase {
                    write!(out, "M{} {TOP}H{end}V{BOTTOM}H{0}z", end - run.len())?;
                }
            }
            write!(out, "\"/>")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use unstall_timeline::{Checkpoint, DatabaseTick, Event, Tick};

    use super::super::axis::{Axis, Dial};
    use super::*;

    #[test]
    fn logged_and_read_phases_land_where_they_happened() {
        let [write, sync, total] = [100, 20, 130].map(Duration::from_millis);
        let what = What::Checkpoint(Checkpoint { write, sync, total, ..<_>::default() });
        let events = vec![Event { time: Some(Time(140)), origin: <_>::default(), what }];
        let database = Some(DatabaseTick { synced_for: Some(sync), ..<_>::default() }.into());
        let ticks = vec![Tick { time: Time(300), database, ..Tick::default() }];
        let axis = Axis { range: 0..COLUMNS as i64, dial: Dial::Since(0) };
        let stretch = Stretch { axis, inputs: [0].into(), is_close_up: false };
        let mut drawn = String::new();
        let band = Band::of(&Timeline { events, ticks, ..Timeline::default() }, &stretch);
        assert_eq!(band.draw(&mut drawn), Ok(()));
        assert!(drawn.contains("c5\" d=\"M10 -14H120V-4H10z\""), "{drawn}");
        assert!(drawn.contains("c1\" d=\"M120 -14H140V-4H120zM280 -14H300V-4H280z\""), "{drawn}");
    }
}
