//! The cells of a row, however a spreadsheet has saved it. Pure.

use std::cell::RefCell;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

const SEPARATORS: [u8; 3] = *b",;\t";

thread_local! {
    /// One for each separator. Making one takes 10 µs, as long as reading a hundred rows does.
    static READERS: RefCell<[Reader; 3]> =
        RefCell::new(SEPARATORS.map(|mark| ReaderBuilder::new().delimiter(mark).build()));
}

/// Split at the row's first comma, semicolon or tab and at all like it, without blanks and quotes
/// around them. A doubled quote stays doubled.
pub fn cells(row: &str) -> impl Iterator<Item = &str> {
    let separator = row.bytes().find_map(|byte| SEPARATORS.iter().position(|mark| *mark == byte));
    let mut rest = Some(row);
    std::iter::from_fn(move || {
        // After a blank, a quote would not count as one.
        let text = rest?.trim_start_matches(' ');
        let end = READERS.with_borrow_mut(|all| first_end(&mut all[separator?], text.as_bytes()));
        rest = end.and_then(|end| text.get(end + 1..));
        Some(text.get(..end.unwrap_or(text.len()))?.trim_ascii().trim_matches('"'))
    })
}

/// Where the separator after the first cell is.
fn first_end(reader: &mut Reader, text: &[u8]) -> Option<usize> {
    reader.reset();
    let (mut at, mut unquoted) = (0, [0; 64]);
    while at < text.len() {
        let (result, taken, _) = reader.read_field(&text[at..], &mut unquoted);
        at += taken;
        if matches!(result, ReadFieldResult::Field { .. }) {
            return at.checked_sub(1);
        }
    }
    None
}

#[test]
fn a_separator_inside_quotes_is_text() {
    let long = "é,".repeat(100);
    let row = format!("a, \"1,5\" ,,3.5\" disk,\"{long}\",");
    assert!(cells(&row).eq(["a", "1,5", "", "3.5\" disk", &long, ""]));
}
