//! From runs to a table: medians, ratios to stock, and the backlog as seconds of work.

use std::time::Duration;

use unstall_bench::{Detailed, Details, Neighbour, NeighbourWaits, Outcome, PacerReport, Waits};
use unstall_core::{Bytes, Rate};
use unstall_text::{Align, Table, duration};

use super::remedy::Remedy;
use crate::Model;

/// One run of one arm.
pub(super) struct Run {
    pub outcome: Outcome,
    pub details: Details,
    /// The largest backlog well after a change of speed.
    pub late_backlog: Option<Duration>,
}

/// Every run of one arm.
pub(super) struct Row {
    pub remedy: Remedy,
    pub runs: Vec<Run>,
}

impl Row {
    pub fn new(remedy: Remedy) -> Self {
        Self { remedy, runs: Vec::new() }
    }

    fn median<T: Ord>(&self, figure: impl Fn(&Outcome) -> Option<T>) -> Option<T> {
        median(self.runs.iter().filter_map(|run| figure(&run.outcome)))
    }

    fn total(&self) -> Option<Duration> {
        self.median(|outcome| Some(outcome.total))
    }

    pub fn times_stock(&self, stock: Option<&Row>) -> Option<String> {
        Some(format!("{:.2}", self.total()?.div_duration_f64(stock?.total()?)))
    }

    pub fn tail(&self) -> Option<String> {
        self.median(|outcome| Some(outcome.tail)).map(duration)
    }

    /// Without a modelled `speed`, work is counted at the stock arm's throughput, or else the row's.
    pub fn work(&self, stock: Option<&Row>, speed: Option<Rate>) -> Option<String> {
        let speed = speed.or_else(|| stock.unwrap_or(self).median(Outcome::throughput))?;
        Some(duration(speed.time_for(self.backlog()?)))
    }

    pub fn late_work(&self) -> Option<String> {
        median(self.runs.iter().filter_map(|run| run.late_backlog)).map(duration)
    }

    pub fn cpu(&self) -> Option<String> {
        self.median(|outcome| cpu_per_second(outcome.pacer.as_ref()?, outcome.total)).map(percent)
    }

    pub fn resident(&self) -> Option<String> {
        self.pacer(|report| report.resident_bytes_max)
    }

    fn backlog(&self) -> Option<Bytes> {
        self.median(|outcome| outcome.backlog_max)
    }

    pub fn wait(&self, kind: Neighbour, pick: fn(&Waits) -> Duration) -> Option<Duration> {
        self.median(|outcome| outcome.waits.get(&kind).map(pick))
    }

    pub fn p90(&self, kind: Neighbour) -> Option<Duration> {
        median(self.runs.iter().filter_map(|run| Some(run.details.get(&kind)?.p90)))
    }

    /// How many times lower than stock's the neighbour's p90 is.
    pub fn p90_gain(&self, stock: Option<&Row>, kind: Neighbour) -> Option<String> {
        Some(format!("{:.1}", stock?.p90(kind)?.div_duration_f64(self.p90(kind)?)))
    }

    /// How many times lower than stock's the neighbour's p99 is.
    pub fn gain(&self, stock: Option<&Row>, kind: Neighbour) -> Option<String> {
        let p99 = |row: &Row| row.wait(kind, |waits| waits.p99);
        Some(format!("{:.1}", p99(stock?)?.div_duration_f64(p99(self)?)))
    }

    fn pacer(&self, size: impl Fn(&PacerReport) -> Option<u64>) -> Option<String> {
        self.median(|outcome| size(outcome.pacer.as_ref()?)).map(|size| Bytes(size).to_string())
    }
}

/// The middle value; of two, the larger.
pub(super) fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort();
    let middle = values.len() / 2;
    values.into_iter().nth(middle)
}

/// The CPU time in `report` for each second of `wall`.
pub(super) fn cpu_per_second(report: &PacerReport, wall: Duration) -> Option<Duration> {
    Duration::try_from_secs_f64(report.cpu_s? / wall.as_secs_f64()).ok()
}

pub(super) fn percent(per_second: Duration) -> String {
    format!("{:.1}%", per_second.as_secs_f64() * 100.0)
}

/// A column's heading, its cell for the idle disk, and its cell for each arm.
struct Column(String, Option<String>, Vec<Option<String>>);

/// One line for each arm, under one for the idle disk. A column without any figure is left out.
pub(super) fn table(
    rows: &[Row],
    idle: Option<&Detailed<NeighbourWaits>>,
    model: Option<Model>,
) -> Table {
    let stock = rows.iter().find(|row| row.remedy == Remedy::Stock);
    let mut columns = job_columns(rows, stock, model.map(|model| model.speed));
    let runs = rows.iter().flat_map(|row| &row.runs);
    for &kind in runs.take(1).flat_map(|run| run.outcome.waits.keys()) {
        columns.extend(wait_columns(rows, stock, kind, idle));
    }
    columns.extend(pacer_columns(rows));
    columns.retain(|Column(_, _, cells)| cells.iter().any(Option::is_some));

    let headings = columns.iter().map(|column| (column.0.as_str(), Align::Right));
    let mut table = Table::new([("Arm", Align::Left)].into_iter().chain(headings));
    let mut line = |label: &str, cell: &dyn Fn(&Column) -> Option<String>| {
        let cells = columns.iter().map(|column| cell(column).unwrap_or_default());
        table.row([label.to_owned()].into_iter().chain(cells));
    };
    if idle.is_some() {
        line("idle disk", &|column| column.1.clone());
    }
    for (index, row) in rows.iter().enumerate() {
        line(row.remedy.label(), &|column| column.2[index].clone());
    }
    table
}

fn column(heading: &str, rows: &[Row], cell: impl Fn(&Row) -> Option<String>) -> Column {
    Column(heading.into(), None, rows.iter().map(cell).collect())
}

fn job_columns(rows: &[Row], stock: Option<&Row>, speed: Option<Rate>) -> Vec<Column> {
    vec![
        column("Total", rows, |row| row.total().map(duration)),
        column("× stock", rows, |row| row.times_stock(stock)),
        column("Tail", rows, Row::tail),
        column("Peak backlog", rows, |row| row.backlog().map(|bytes| bytes.to_string())),
        column("As work", rows, |row| row.work(stock, speed)),
        column("From 5 s after slowing", rows, Row::late_work),
    ]
}

fn wait_columns(
    rows: &[Row],
    stock: Option<&Row>,
    kind: Neighbour,
    idle: Option<&Detailed<NeighbourWaits>>,
) -> [Column; 5] {
    let idle_p90 = idle.and_then(|idle| Some(duration(idle.details.get(&kind)?.p90)));
    let idle = idle.and_then(|idle| idle.figures.get(&kind));
    let waits = |heading: &str, pick: fn(&Waits) -> Duration| {
        let Column(heading, _, cells) = column(heading, rows, |r| r.wait(kind, pick).map(duration));
        Column(heading, idle.map(pick).map(duration), cells)
    };
    [
        waits(&format!("{} p50", kind.name()), |waits| waits.p50),
        Column(
            "p90".into(),
            idle_p90,
            rows.iter().map(|row| row.p90(kind).map(duration)).collect(),
        ),
        waits("p99", |waits| waits.p99),
        waits("max", |waits| waits.max),
        column("p99, times lower", rows, |row| row.gain(stock, kind)),
    ]
}

fn pacer_columns(rows: &[Row]) -> [Column; 3] {
    let window = |report: &PacerReport| report.devices.iter().filter_map(|d| d.window_bytes).max();
    [
        column("Window", rows, |row| row.pacer(window)),
        column("CPU", rows, Row::cpu),
        column("Resident", rows, Row::resident),
    ]
}

#[cfg(test)]
pub(super) mod tests {
    use unstall_bench::Detail;

    use super::*;

    fn run(total_s: u64, backlog_mib: u64, p99_ms: u64, cpu_s: Option<f64>) -> Run {
        let p99 = Duration::from_millis(p99_ms);
        let outcome = Outcome {
            total: Duration::from_secs(total_s),
            tail: Duration::from_secs(1),
            written: Some(Bytes::mib(800)),
            backlog_max: Some(Bytes::mib(backlog_mib)),
            waits: [(Neighbour::Commit, Waits { count: 9, p50: p99 / 2, p99, max: p99 * 2 })]
                .into(),
            pacer: cpu_s.map(|_| PacerReport { cpu_s, ..PacerReport::default() }),
        };
        let details =
            [(Neighbour::Commit, Detail { p90: p99 * 3 / 4, ..Detail::default() })].into();
        Run { outcome, details, late_backlog: None }
    }

    pub fn rows() -> [Row; 2] {
        let paced = [(30, 20, 40), (11, 10, 90), (9, 70, 20)];
        let paced = paced.map(|(total, backlog, p99)| run(total, backlog, p99, Some(0.22)));
        [
            Row { remedy: Remedy::Stock, runs: vec![run(10, 400, 4000, None)] },
            Row { remedy: Remedy::Unstall, runs: paced.into() },
        ]
    }

    #[test]
    fn each_figure_is_a_median_and_ratios_are_to_stock() {
        let Run { outcome, details, .. } = run(0, 0, 4, None);
        let idle = Detailed { figures: outcome.waits, details };
        let text = table(&rows(), Some(&idle), Some(Model::flat())).markdown();
        assert_eq!(
            text.lines().skip(2).collect::<Vec<_>>(),
            [
                "| idle disk |  |  |  |  |  | 2.0 ms | 3.0 ms | 4.0 ms | 8.0 ms |  |  |",
                "| stock | 10.0 s | 1.00 | 1.0 s | 400 MiB | 10.0 s | 2.0 s | 3.0 s | 4.0 s | 8.0 s | 1.0 |  |",
                "| `unstall run` | 11.0 s | 1.10 | 1.0 s | 20 MiB | 500 ms | 20 ms | 30 ms | 40 ms | 80 ms | 100.0 | 2.0% |",
            ]
        );
    }

    #[test]
    fn a_real_disk_works_at_the_stock_speed_and_no_stock_means_no_ratios() {
        assert!(table(&rows(), None, None).markdown().contains("| 20 MiB | 250 ms |"));
        assert!(!table(&rows()[1..], None, None).markdown().contains("stock"));
    }
}
