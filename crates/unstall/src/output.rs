//! Results go to stdout and notes to stderr; neither panics when its reader has gone.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use unstall_text::printable;

/// Prints `value` as one JSON document.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    io::stdout().lock().write_all(json_text(value)?.as_bytes())
}

/// The text of one JSON document.
pub fn json_text(value: &impl Serialize) -> io::Result<String> {
    Ok(escape_controls(&serde_json::to_string_pretty(value)?) + "\n")
}

/// JSON allows these inside a string, but a terminal obeys them and some readers split lines there.
pub fn escape_controls(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                out += &format!("\\u{:04x}", u32::from(c));
            }
            _ => out.push(c),
        }
    }
    out
}

/// Whether the cause is that the output's reader has gone.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// The `verdict`, unless the output could not be written. A reader that has seen enough does not
/// change it.
pub fn conclude(
    written: Result<(), impl Into<anyhow::Error>>,
    verdict: ExitCode,
) -> anyhow::Result<ExitCode> {
    match written.map_err(Into::into) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(verdict),
    }
}

/// Prints one line on stderr, in one write so that it does not mix with a child's output.
pub fn note(text: impl Display) {
    // The error of a library may quote a name as it is.
    let lines: Vec<_> = text.to_string().split('\n').map(printable).collect();
    let _ = io::stderr().write_all(format!("unstall: {}\n", lines.join("\n")).as_bytes());
}
