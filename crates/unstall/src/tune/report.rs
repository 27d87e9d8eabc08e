//! The plan as text and as JSON.

use std::fmt;
use std::path::PathBuf;

use serde_json::{Value, json};
use unstall_core::{Bytes, Rate};
use unstall_settings::{Change, Key, Plan};
use unstall_text::{Align, Table, printable};
use unstall_tune::{Advice, Site};

use super::measure::Results;
use super::speed::Source;

/// More mounts than this are only counted.
const MOUNTS_MAX: usize = 4;

pub struct Report {
    pub path: PathBuf,
    pub site: Site,
    pub speed: Rate,
    pub source: Source,
    pub advice: Advice,
    pub measured: Option<Results>,
    /// If the plan was applied, the files that make it last.
    pub applied: Option<Vec<PathBuf>>,
}

impl Report {
    pub fn json(&self) -> Value {
        let files = self.applied.iter().flatten().map(|file| file.to_string_lossy());
        json!({
            "schema": 1,
            "host": self.site.machine.name,
            "path": self.path.to_string_lossy(),
            "device": self.site.device.name,
            "speed_bytes_per_s": self.speed.0,
            "speed_source": self.source,
            "changes": changes(&self.advice.plan),
            "notes": self.advice.notes,
            "measured": self.measured.as_ref().map(Results::json),
            "applied": self.applied.is_some(),
            "files": Vec::from_iter(files),
        })
    }
}

pub fn changes(plan: &Plan) -> Vec<Value> {
    let one = |Change { key, now, proposed, why, cost }: &Change| {
        let (device, setting) = match key {
            Key::Sysctl(name) => (None, name),
            Key::Device { name, path, .. } => (Some(name), path),
        };
        json!({
            "device": device, "setting": setting, "now": now, "proposed": proposed,
            "why": why, "cost": cost,
        })
    };
    plan.changes.iter().map(one).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = &self.site.device;
        let mut mounts: Vec<_> =
            device.mounts.iter().take(MOUNTS_MAX).map(|it| printable(&it.point)).collect();
        if device.mounts.len() > MOUNTS_MAX {
            mounts.push(format!("{} more", device.mounts.len() - MOUNTS_MAX));
        }
        let source = match self.source {
            Source::Given => "as given",
            Source::Remembered => "as measured earlier",
            Source::WriteTest => "in a short test",
        };
        let name = printable(&*device.name);
        writeln!(f, "{name} ({}) writes {}, {source}.\n", mounts.join(", "), self.speed)?;
        if let Some(measured) = &self.measured {
            writeln!(f, "{measured}")?;
        }
        let changes = &self.advice.plan.changes;
        if changes.is_empty() {
            writeln!(f, "Nothing to do.")?;
        } else {
            let columns =
                [("Setting", Align::Left), ("Now", Align::Right), ("Proposed", Align::Right)];
            let mut table = Table::new(columns);
            for Change { key, now, proposed, .. } in changes {
                table.row([key.to_string(), value(key, now), value(key, proposed)]);
            }
            let table = table.to_string();
            let mut lines = table.lines();
            writeln!(f, "{}", lines.next().unwrap_or_default())?;
            for (line, change) in lines.zip(changes) {
                writeln!(f, "{line}\n    Why:  {}\n    Cost: {}", change.why, change.cost)?;
            }
            if !self.advice.notes.is_empty() {
                writeln!(f)?;
            }
        }
        self.advice.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}

fn value(key: &Key, text: &str) -> String {
    match text.parse().ok().filter(|_| key.to_string().ends_with("_bytes")) {
        Some(0) if matches!(key, Key::Sysctl(_)) => "by ratio".into(),
        Some(bytes) => Bytes(bytes).to_string(),
        _ => printable(text),
    }
}
