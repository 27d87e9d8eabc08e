//! The benchmark's results, as a table with a conclusion, as JSON or as a page.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use unstall_bench::{
    Conclusion, Detail, Detailed, Details, NeighbourWaits, Outcome, Target, Verdict, Waits,
    Workload, conclude_in_detail,
};
use unstall_core::Bytes;
use unstall_diagnose::Advice;
use unstall_report::{BenchArm, BenchPage};
use unstall_text::{Align, Table, duration, printable, shell_words};

type Statistic = (&'static str, fn(&Waits, &Detail) -> Duration);
const STATISTICS: [Statistic; 4] = [
    ("p50", |waits, _| waits.p50),
    ("p90", |_, detail| detail.p90),
    ("p99", |waits, _| waits.p99),
    ("max", |waits, _| waits.max),
];

/// What was measured.
pub enum Subject {
    Workload(Workload, Bytes),
    Command(Vec<OsString>),
}

impl Subject {
    /// What it writes, if that is known beforehand.
    pub fn size(&self) -> Option<Bytes> {
        match self {
            Self::Workload(_, size) => Some(*size),
            Self::Command(_) => None,
        }
    }
}

pub struct Report {
    pub target: Target,
    pub subject: Subject,
    pub idle: Detailed<NeighbourWaits>,
    pub stock: Detailed<Outcome>,
    pub paced: Detailed<Outcome>,
}

impl Report {
    pub fn json(&self) -> Value {
        let conclusion = self.conclusion();
        let (workload, command) = match &self.subject {
            Subject::Workload(workload, _) => (workload.name(), None),
            Subject::Command(words) => ("command", Some(shell_words(words))),
        };
        known(json!({
            "schema": 1,
            "version": env!("CARGO_PKG_VERSION"),
            "kernel": rustix::system::uname().release().to_string_lossy(),
            "path": self.target.path().to_string_lossy(),
            "fs_type": self.target.fs_type(),
            "workload": workload,
            "command": command,
            "size_bytes": self.subject.size().map(|size| size.0),
            "idle": with_waits(json!({}), &self.idle.figures, &self.idle.details),
            "arms": [arm_json("stock", &self.stock), arm_json("paced", &self.paced)],
            "verdict": conclusion.verdict,
            "conclusion": conclusion.sentences.join(" "),
        }))
    }

    /// The page, given the backlog of each arm over time.
    pub fn html(&self, stock: &[(Duration, Bytes)], paced: &[(Duration, Bytes)]) -> String {
        let conclusion = self.conclusion();
        let arms = [("stock", stock), ("paced", paced)];
        let page = BenchPage {
            subject: &self.title(),
            conclusion: &conclusion.sentences,
            advice: &Vec::from_iter(self.advice(conclusion.verdict)),
            arms: &arms.map(|(name, backlog)| BenchArm { name, backlog }),
            rows: &self.rows(),
        };
        page.html()
    }

    fn conclusion(&self) -> Conclusion {
        conclude_in_detail(&self.idle.figures, &self.stock, &self.paced)
    }

    fn title(&self) -> String {
        let job = match &self.subject {
            Subject::Workload(workload, size) => format!("{}, {size},", workload.name()),
            Subject::Command(words) => shell_words(words),
        };
        let fs_type = self.target.fs_type().map(|name| format!(" ({})", printable(name)));
        format!("{job} in {}{}", printable(self.target.path()), fs_type.unwrap_or_default())
    }

    fn advice(&self, verdict: Verdict) -> Option<Advice> {
        let job = match &self.subject {
            Subject::Workload(..) => "CMD...".into(),
            Subject::Command(words) => shell_words(words),
        };
        let text = format!("unstall run -- {job}");
        (verdict == Verdict::Helped).then_some(Advice { label: "Next time", text })
    }

    /// The table, header first.
    fn rows(&self) -> Vec<[String; 4]> {
        let mut rows = vec![["", "idle", "stock", "paced"].map(String::from)];
        let mut job_row = |name: &str, cell: fn(&Outcome) -> Option<String>| {
            let cell = |outcome| cell(outcome).unwrap_or_else(|| "unknown".into());
            rows.push([
                name.into(),
                String::new(),
                cell(&self.stock.figures),
                cell(&self.paced.figures),
            ]);
        };
        job_row("throughput", |outcome| outcome.throughput().map(|rate| rate.to_string()));
        job_row("total time", |outcome| Some(duration(outcome.total)));
        job_row("tail", |outcome| Some(duration(outcome.tail)));
        job_row("peak backlog", |outcome| outcome.backlog_max.map(|bytes| bytes.to_string()));
        let columns = [
            (&self.idle.figures, &self.idle.details),
            (&self.stock.figures.waits, &self.stock.details),
            (&self.paced.figures.waits, &self.paced.details),
        ];
        for kind in self.stock.details.keys() {
            for (name, pick) in STATISTICS {
                let [idle, stock, paced] = columns.map(|(waits, details)| {
                    let both = waits.get(kind).zip(details.get(kind));
                    both.map_or("unknown".into(), |(waits, detail)| duration(pick(waits, detail)))
                });
                rows.push([format!("{} {name}", kind.name()), idle, stock, paced]);
            }
        }
        rows
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = self.rows().into_iter();
        let aligns = [Align::Left, Align::Right, Align::Right, Align::Right];
        let mut table = Table::new(rows.next().into_iter().flatten().zip(aligns));
        rows.for_each(|row| table.row(row));
        writeln!(f, "{}\n\n{table}", self.title())?;
        let conclusion = self.conclusion();
        writeln!(f, "{}", conclusion.sentences.join("\n  "))?;
        if let Some(Advice { label, text }) = self.advice(conclusion.verdict) {
            writeln!(f, "{label:14} {text}")?;
        }
        Ok(())
    }
}

fn arm_json(name: &str, run: &Detailed<Outcome>) -> Value {
    let outcome = &run.figures;
    let figures = json!({
        "name": name,
        "written_bytes": outcome.written.map(|bytes| bytes.0),
        "bytes_per_s": outcome.throughput().map(|rate| rate.0),
        "total_s": outcome.total.as_secs_f64(),
        "tail_s": outcome.tail.as_secs_f64(),
        "backlog_bytes_max": outcome.backlog_max.map(|bytes| bytes.0),
        "pacer": outcome.pacer,
    });
    known(with_waits(figures, &outcome.waits, &run.details))
}

fn with_waits(mut object: Value, all: &NeighbourWaits, details: &Details) -> Value {
    for (kind, waits) in all {
        object[format!("{}_count", kind.name())] = waits.count.into();
        let Some(detail) = details.get(kind) else { continue };
        for (name, pick) in STATISTICS {
            object[format!("{}_{name}_s", kind.name())] = pick(waits, detail).as_secs_f64().into();
        }
    }
    object
}

/// Drops the fields whose value is unknown.
fn known(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
