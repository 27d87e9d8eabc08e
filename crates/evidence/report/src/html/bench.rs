//! The page of a benchmark.

use std::fmt::{self, Write};
use std::time::Duration;

use unstall_core::Bytes;
use unstall_diagnose::Advice;

use super::axis::{Axis, Dial, Unit};
use super::chart::{Chart, Series, Style};
use super::trace::Trace;
use super::{Escaped, advice_list, page, table};

/// One way of running the job.
#[derive(Clone, Copy, Debug)]
pub struct BenchArm<'a> {
    /// Such as `stock`.
    pub name: &'a str,
    /// The backlog, by time since the job started.
    pub backlog: &'a [(Duration, Bytes)],
}

/// The results of a benchmark.
#[derive(Clone, Copy, Debug)]
pub struct BenchPage<'a> {
    /// What ran, and where.
    pub subject: &'a str,
    /// A headline, then its grounds.
    pub conclusion: &'a [String],
    /// What to do about it.
    pub advice: &'a [Advice],
    /// The arms, which are drawn over each other.
    pub arms: &'a [BenchArm<'a>],
    /// The table, header first.
    pub rows: &'a [[String; 4]],
}

impl BenchPage<'_> {
    /// One self-contained page.
    pub fn html(&self) -> String {
        page(self.subject, |out| {
            write!(out, "<header><p class=\"dim\">{}</p>", Escaped(self.subject))?;
            for (at, sentence) in self.conclusion.iter().enumerate() {
                let tag = if at == 0 { "h1" } else { "p" };
                writeln!(out, "<{tag}>{}</{tag}>", Escaped(sentence))?;
            }
            write!(out, "</header>")?;
            advice_list(out, self.advice)?;
            self.chart(out)?;
            write!(out, "<h2>Measurements</h2>")?;
            table(out, self.rows, 1)
        })
    }

    fn chart(&self, out: &mut String) -> fmt::Result {
        let ends = self.arms.iter().filter_map(|arm| arm.backlog.last());
        let Some(end) = ends.map(|sample| sample.0).max() else { return Ok(()) };
        let axis = Axis { range: 0..(end.as_millis() as i64).max(1000), dial: Dial::Since(0) };
        let series = self.arms.iter().filter(|arm| !arm.backlog.is_empty()).enumerate();
        let series = series.map(|(colour, arm)| {
            let mut trace = Trace::default();
            for (at, bytes) in arm.backlog {
                trace.add(&axis, at.as_millis() as i64, bytes.0 as f64, true);
            }
            Series { label: arm.name.into(), style: Style::Line, colour: colour + 1, trace }
        });
        write!(
            out,
            "<h2>Over time</h2><p class=\"dim\">Data accepted but not yet written, over its level \
             before the job. The runs took turns; each is drawn from its own start.</p>"
        )?;
        Chart { title: "Backlog", unit: Unit::Bytes, series: series.collect() }.draw(
            out,
            &axis,
            &[],
        )
    }
}
