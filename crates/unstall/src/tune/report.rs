//! The plan, and what was measured, as text and as JSON.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use unstall_core::{Bytes, Rate};
use unstall_settings::{Change, Key, Plan};
use unstall_text::{Align, Table, duration, printable};
use unstall_tune::measure::{ROUNDS, Results};
use unstall_tune::speed::Source;
use unstall_tune::trial::Figure;
use unstall_tune::{Advice, Site};

/// More mounts than this are only counted.
const MOUNTS_MAX: usize = 4;

pub struct Report {
    pub path: PathBuf,
    pub site: Site,
    pub speed: Rate,
    pub source: Source,
    pub advice: Advice,
    pub measured: Option<Comparison>,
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
            "measured": self.measured.as_ref().map(Comparison::json),
            "applied": self.applied.is_some(),
            "files": Vec::from_iter(files),
        })
    }
}

fn changes(plan: &Plan) -> Vec<Value> {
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

/// What the candidates measured, side by side.
pub struct Comparison(pub Results);

impl Comparison {
    fn json(&self) -> Value {
        let candidates = self.0.candidates.iter().zip(&self.0.runs).map(|(candidate, runs)| {
            json!({
                "name": candidate.name,
                "changes": changes(&candidate.advice.plan),
                "commit_p99_s": runs.of(Figure::CommitP99),
                "tail_s": runs.of(Figure::Tail),
                "stream_s": runs.of(Figure::Stream),
                "rewrite_s": runs.of(Figure::Rewrite),
                "reads_per_s": Vec::from_iter(runs.of(Figure::Reads).iter().map(|s| s.recip())),
            })
        });
        json!({
            "candidates": Vec::from_iter(candidates),
            "recommended": self.0.recommended().name,
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["Commit p99", "Tail", "Stream", "Rewrite", "Reads/s"];
        let columns = titles.map(|title| (format!("{title}  "), Align::Right));
        let mut table = Table::new([("Candidate".into(), Align::Left)].into_iter().chain(columns));
        let present = &self.0.runs[0];
        for (candidate, runs) in self.0.candidates.iter().zip(&self.0.runs) {
            let cells = Figure::ALL.map(|figure| {
                let value = match runs.median(figure) {
                    None => "unknown".into(),
                    Some(seconds) if figure == Figure::Reads => format!("{:.0}", seconds.recip()),
                    Some(seconds) => duration(Duration::from_secs_f64(seconds)),
                };
                let mark = match (runs.beats(present, figure), present.beats(runs, figure)) {
                    (true, _) => '+',
                    (_, true) => '-',
                    _ => ' ',
                };
                format!("{value} {mark}")
            });
            table.row([candidate.name.to_owned()].into_iter().chain(cells));
        }
        write!(f, "{table}")?;
        writeln!(f, "Medians of {ROUNDS} runs; + is better and - is worse, beyond the noise.")?;
        match self.0.best {
            0 => writeln!(f, "No candidate wins clearly without slowing streams or reads."),
            best => writeln!(f, "Recommended: {}.", self.0.candidates[best].name),
        }
    }
}
