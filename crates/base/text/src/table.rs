//! The one way to print a table, for a terminal or for Markdown.

use std::fmt;

use unicode_width::UnicodeWidthStr;

/// Where a cell sits in its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// For words.
    Left,
    /// For figures.
    Right,
}

/// Rows of text under a header. `Display` aligns them for a terminal.
#[derive(Clone, Debug)]
pub struct Table {
    aligns: Vec<Align>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these columns and no rows.
    pub fn new<S: Into<String>>(columns: impl IntoIterator<Item = (S, Align)>) -> Self {
        let (header, aligns) =
            columns.into_iter().map(|(name, align)| (name.into(), align)).unzip();
        Self { aligns, rows: vec![header] }
    }

    /// Adds a row. Missing cells stay empty.
    pub fn row<S: Into<String>>(&mut self, cells: impl IntoIterator<Item = S>) {
        let mut row: Vec<String> = cells.into_iter().map(Into::into).collect();
        row.resize(self.aligns.len(), String::new());
        self.rows.push(row);
    }

    /// The table as Markdown.
    pub fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            let cells: Vec<String> = row.iter().map(|cell| cell.replace('|', r"\|")).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let rule = |align: &Align| if *align == Align::Left { "|---" } else { "|---:" };
        let mut lines: Vec<String> = self.rows.iter().map(line).collect();
        lines.insert(1, self.aligns.iter().map(rule).chain(["|\n"]).collect());
        lines.concat()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: Vec<usize> = (0..self.aligns.len())
            .map(|column| self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0))
            .collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, align), width) in row.iter().zip(&self.aligns).zip(&widths) {
                let gap = " ".repeat(width - cell.width());
                line += &match align {
                    Align::Left => format!("{cell}{gap}  "),
                    Align::Right => format!("{gap}{cell}  "),
                };
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_table_prints_both_ways() {
        let mut table = Table::new([("disk", Align::Left), ("p99", Align::Right)]);
        table.row(["a|b", "3.7 s"]);
        table.row(["日本語"]);
        assert_eq!(table.to_string(), "disk      p99\na|b     3.7 s\n日本語\n");
        assert_eq!(
            table.markdown(),
            "| disk | p99 |\n|---|---:|\n| a\\|b | 3.7 s |\n| 日本語 |  |\n"
        );
    }
}
