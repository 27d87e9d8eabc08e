//! The page of an incident.

use std::fmt::{self, Write};

use unstall_diagnose::{Finding, Verdict};
use unstall_text::count;

use super::axis::Dial;
use super::checkpoints::{self, Band};
use super::stretch::{Stretch, stretches};
use super::{Escaped, advice_list, page, panels, table};
use crate::{Report, figures, words};

/// With these limits a page stays under 2 MB.
const CHART_BYTES_MAX: usize = 1_400_000;
const STRETCHES_MAX: usize = 8;
const ROWS_MAX: usize = 100;
const FILES_NAMED_MAX: usize = 4;

impl Report<'_> {
    /// One self-contained page.
    pub fn html(&self) -> String {
        page(words::headline(self.diagnosis.verdict), |out| {
            self.header(out)?;
            let (findings, capture) = (&self.diagnosis.findings, &self.diagnosis.capture);
            if !findings.is_empty() {
                write!(out, "<h2>Findings</h2>")?;
            }
            for finding in findings.iter().take(ROWS_MAX) {
                self.finding(out, finding)?;
            }
            left_out(out, findings.len(), "finding")?;
            if !capture.is_empty() {
                write!(out, "<h2>What to capture next</h2>")?;
                advice_list(out, capture)?;
            }
            self.charts(out)?;
            self.captures(out)?;
            self.sources(out)
        })
    }

    fn header(&self, out: &mut String) -> fmt::Result {
        let (machine, verdict) = (&self.timeline.machine, self.diagnosis.verdict);
        let tone = match verdict {
            Verdict::WriteBack => "critical",
            Verdict::OtherCause => "warning",
            Verdict::Healthy => "good",
            Verdict::Inconclusive => "neutral",
        };
        let confidence = words::confidence(self.diagnosis.confidence);
        let facts = [
            (verdict != Verdict::Inconclusive).then(|| format!("{confidence} confidence")),
            machine.name.clone(),
            machine.kernel.as_ref().map(|kernel| format!("kernel {kernel}")),
            machine.memory.map(|memory| format!("{memory} of memory")),
            self.timeline.database.service.map(String::from),
        ];
        let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        write!(out, "<header class=\"{tone}\"><h1>{}</h1>", words::headline(verdict))?;
        write!(out, "<p class=\"dim\">{}</p></header><dl class=\"figures\">", Escaped(&facts))?;
        for figure in figures::list(self.figures) {
            write!(out, "<div><dt>{}</dt><dd>{}</dd></div>", figure.label, figure.shown)?;
        }
        writeln!(out, "</dl>")
    }

    fn finding(&self, out: &mut String, finding: &Finding) -> fmt::Result {
        let (id, severity) = (finding.id, words::severity(finding.severity));
        let confidence = words::confidence(finding.confidence);
        write!(out, "<article class=\"{severity}\"><p class=\"dim\"><b>{severity}</b> · ")?;
        write!(
            out,
            "{id} · {confidence} confidence</p><h3>{}</h3><ul>",
            Escaped(&finding.summary)
        )?;
        for step in &finding.evidence {
            write!(out, "<li>{}", Escaped(&step.text))?;
            if let Some(source) = step.origin.and_then(|at| words::cite(&self.timeline.inputs, at))
            {
                write!(out, " <cite>{}</cite>", Escaped(&source))?;
            }
            write!(out, "</li>")?;
        }
        write!(out, "</ul>")?;
        advice_list(out, &finding.advice)?;
        writeln!(out, "</article>")
    }

    fn charts(&self, out: &mut String) -> fmt::Result {
        let findings = &self.diagnosis.findings;
        let budget = out.len() + CHART_BYTES_MAX;
        for (at, stretch) in stretches(self.timeline, findings).iter().enumerate() {
            let (shaded, band) = (stretch.shaded(findings), Band::of(self.timeline, stretch));
            for (rank, chart) in panels::charts(self.timeline, stretch, findings).iter().enumerate()
            {
                if out.len() > budget || at >= STRETCHES_MAX {
                    return writeln!(
                        out,
                        "<p class=\"dim\">There is no room for the other charts. Explain fewer \
                         files at once to see them.</p>"
                    );
                }
                if rank == 0 {
                    self.introduce(out, stretch, !shaded.is_empty(), &band)?;
                }
                chart.draw_under(&band, out, &stretch.axis, &shaded)?;
            }
        }
        Ok(())
    }

    fn introduce(
        &self,
        out: &mut String,
        stretch: &Stretch,
        is_shaded: bool,
        band: &Band,
    ) -> fmt::Result {
        let axis = &stretch.axis;
        let [start, end] = [axis.range.start, axis.range.end].map(|moment| axis.name(moment));
        let is_same_day = start.split_once(' ').map(|s| s.0) == end.split_once(' ').map(|s| s.0);
        let (end, clock) = match axis.dial {
            Dial::Calendar(_) => {
                let time = end.split_once(' ').filter(|_| is_same_day).map_or(&*end, |s| s.1);
                (time, format!("Times are UTC{}.", self.clock().offset()))
            }
            Dial::TimeOfDay(_) => (&*end, "The date is not known.".into()),
            Dial::Since(_) => (&*end, "It has no clock, and is aligned with nothing else.".into()),
        };
        let inputs = stretch.inputs.iter().filter_map(|at| self.timeline.inputs.get(*at as usize));
        let mut files: Vec<_> = inputs.map(words::file).collect();
        files.dedup();
        if files.len() > FILES_NAMED_MAX {
            files.splice(FILES_NAMED_MAX.., ["others"]);
        }
        let kind = if stretch.is_close_up { "Close-up" } else { "Timeline" };
        write!(out, "<h2>{kind}, {start} to {end}</h2>")?;
        write!(out, "<p class=\"dim\">From {}. {clock}", Escaped(&files.join(", ")))?;
        if is_shaded {
            write!(out, " <i class=\"shade\"></i>Stalls are shaded.")?;
        }
        if !band.is_empty() {
            out.push_str(checkpoints::LEGEND);
        }
        writeln!(out, "</p>")
    }

    fn sources(&self, out: &mut String) -> fmt::Result {
        let mut rows = vec![["File", "Format", "Records", "Skipped lines"].map(String::from)];
        rows.extend(self.timeline.inputs.iter().take(ROWS_MAX).map(|input| {
            let (records, skipped) = (input.records.to_string(), input.skipped_lines.to_string());
            [words::file(input).into(), input.format.into(), records, skipped]
        }));
        write!(out, "<h2>What was read</h2>")?;
        table(out, &rows, 2)?;
        left_out(out, self.timeline.inputs.len(), "input")?;
        let notes = crate::notes(self.timeline);
        write!(out, "<ul>")?;
        for (text, place) in notes.iter().take(ROWS_MAX) {
            writeln!(out, "<li>{} <cite>{}</cite></li>", Escaped(text), Escaped(place))?;
        }
        write!(out, "</ul>")?;
        left_out(out, notes.len(), "note")
    }
}

fn left_out(out: &mut String, total: usize, noun: &str) -> fmt::Result {
    match total.saturating_sub(ROWS_MAX) {
        0 => Ok(()),
        more => {
            let more = count(more as u64, &format!("more {noun}"));
            writeln!(out, "<p class=\"dim\">And {more}, which --all prints.</p>")
        }
    }
}
