//! The database's line, under those of the verdict.

use ratatui_core::text::Line;
use unstall_text::duration;
use unstall_timeline::Phase;

use super::style::*;
use crate::Moment;

pub fn line(moment: &Moment, room: usize) -> Option<Line<'static>> {
    moment.machine.database.as_ref()?;
    let mut parts = vec![vec![span("PostgreSQL ", FAINT)]];
    let Some(tick) = &moment.tick.database else {
        parts.push(vec![span("no answer", ALARM)]);
        return Some(fitting(parts, room));
    };
    let (state, style) = match (tick.phase, tick.synced_for) {
        (Some(Phase::Syncing), _) => ("checkpoint syncing".into(), STRONG),
        (_, Some(time)) => (format!("checkpoint synced in {}", duration(time)), STRONG),
        (Some(Phase::Writing), _) => ("checkpoint writing".into(), STRONG),
        (Some(Phase::Idle), _) => ("no checkpoint".into(), PLAIN),
        (None, _) => ("checkpointer not visible".into(), FAINT),
    };
    parts.push(vec![span(state, style)]);
    let vacuums = tick.vacuums.filter(|count| *count > 0);
    parts.extend(vacuums.map(|count| vec![span(format!(", {count} in VACUUM"), STRONG)]));
    let rates = [
        ("WAL", tick.wal),
        ("backends", tick.by_backends),
        ("checkpointer", tick.by_checkpoints),
        ("bgwriter", tick.by_background_writer),
    ];
    parts.extend(
        rates.map(|(who, rate)| vec![span(format!("  {who} "), FAINT), span(known(rate), PLAIN)]),
    );
    Some(fitting(parts, room))
}
