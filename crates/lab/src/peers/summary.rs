//! Many comparisons in one table: a line for each remedy, with stock's figures beside its own.

use unstall_bench::Neighbour;
use unstall_text::{Align, Table, duration};

use super::figures::Row;
use super::remedy::Remedy;
use crate::Model;

const WORDS: [&str; 4] = ["Disk", "Job", "Size", "Arm"];
const FIGURES: [&str; 12] = [
    "Total, × stock",
    "Tail, stock",
    "Tail",
    "Backlog",
    "p90, stock",
    "p90",
    "p90, times lower",
    "p99, stock",
    "p99",
    "p99, times lower",
    "CPU",
    "Resident",
];

pub(super) struct Summary(Table);

impl Summary {
    pub fn new() -> Self {
        let words = WORDS.map(|heading| (heading, Align::Left));
        Self(Table::new(words.into_iter().chain(FIGURES.map(|heading| (heading, Align::Right)))))
    }

    /// Adds the arms of one `case`: a disk, a job and its size.
    pub fn add(&mut self, case: &[String; 3], rows: &[Row], model: Option<Model>) {
        let stock = rows.iter().find(|row| row.remedy == Remedy::Stock);
        let p90 = |row: &Row| row.p90(Neighbour::Commit).map(duration);
        let p99 = |row: &Row| row.wait(Neighbour::Commit, |waits| waits.p99).map(duration);
        for row in rows.iter().filter(|row| row.remedy != Remedy::Stock) {
            let late = row.late_work().map(|work| format!("{work}, from 5 s after it slows"));
            let cells = [
                Some(row.remedy.label().into()),
                row.times_stock(stock),
                stock.and_then(Row::tail),
                row.tail(),
                late.or_else(|| row.work(stock, model.map(|model| model.speed))),
                stock.and_then(p90),
                p90(row),
                row.p90_gain(stock, Neighbour::Commit),
                stock.and_then(p99),
                p99(row),
                row.gain(stock, Neighbour::Commit),
                row.cpu(),
                row.resident(),
            ];
            self.0.row(case.iter().cloned().chain(cells.map(Option::unwrap_or_default)));
        }
    }

    pub fn markdown(&self) -> String {
        self.0.markdown()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::figures::tests::rows;

    #[test]
    fn stock_has_no_line_of_its_own_but_stands_beside_each_remedy() {
        let mut summary = Summary::new();
        summary.add(&["d", "j", "s"].map(String::from), &rows(), Some(Model::flat()));
        assert_eq!(
            summary.markdown().lines().skip(2).collect::<Vec<_>>(),
            [
                "| d | j | s | `unstall run` | 1.10 | 1.0 s | 1.0 s | 500 ms | 3.0 s | 30 ms | 100.0 | 4.0 s | 40 ms | 100.0 | 2.0% |  |"
            ]
        );
    }
}
