//! The cells of a row, however a spreadsheet has saved it. Pure.

/// Split at the row's first comma, semicolon or tab and at all like it, without blanks and quotes
/// around them. A doubled quote stays doubled.
pub fn cells(row: &str) -> impl Iterator<Item = &str> {
    let separator = row.chars().find(|letter| matches!(letter, ',' | ';' | '\t'));
    let mut is_quoted = false;
    let cells = row.split(move |letter| {
        is_quoted ^= letter == '"';
        !is_quoted && Some(letter) == separator
    });
    cells.map(|cell| cell.trim_ascii().trim_matches('"'))
}
