//! What the targets share.

pub mod text;

use std::fs;
use std::path::PathBuf;

use unstall_core::Bytes;
use unstall_diagnose::{diagnose_with_annex, figures};
use unstall_import::Options;
use unstall_report::{Layout, Report};
use unstall_timeline::Timeline;
use unstall_timeline::annex::Annex;

/// Everything, without colours.
pub const LAYOUT: Layout = Layout { columns: 80, is_coloured: false, is_full: true };

/// Does what `unstall explain` does with a file, in every form of output.
pub fn explain(file: &[u8]) {
    if let Some((timeline, annex)) = read(file) {
        report(&timeline, &annex);
    }
}

/// The evidence in a file, unless it is refused.
pub fn read(file: &[u8]) -> Option<(Timeline, Annex)> {
    let options = Options { max_size: Some(Bytes::mib(1)), ..Options::default() };
    let result = unstall_import::read_from_with_annex("input", file, &options);
    result.inspect_err(|error| assert_printable(&error.to_string())).ok()
}

/// Takes a timeline through the rules to every form of output.
pub fn report(timeline: &Timeline, annex: &Annex) {
    let (diagnosis, figures) = (diagnose_with_annex(timeline, annex), figures(timeline));
    let report = Report { timeline, diagnosis: &diagnosis, figures: &figures };
    let report = report.with(annex);
    assert_printable(&report.text(LAYOUT));
    assert!(!report.html().contains("<script"), "the page holds a script");
    assert!(report.json().is_object());
    report.csv(&mut std::io::sink()).expect("a sink takes everything");
}

/// Panics if `text` could steer a terminal.
#[track_caller]
pub fn assert_printable(text: &str) {
    let line = text.split('\n').find(|line| line.contains(char::is_control));
    assert_eq!(line, None, "a control character is printed");
}

/// A folder of this process's own. A fuzzer that ends runs no destructor, so `fuzz/run` removes it.
pub fn scratch() -> PathBuf {
    tempfile::tempdir().expect("a temporary folder").keep()
}

/// Writes a file and the folders above it.
pub fn put(path: PathBuf, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
    fs::write(path, content).expect("a writable file");
}

/// Puts `new` at the start of a mutator's buffer if it fits, and returns its size.
pub fn replace(buffer: &mut [u8], new: Option<Vec<u8>>, size_max: usize) -> Option<usize> {
    let new = new.filter(|new| new.len() <= size_max)?;
    buffer[..new.len()].copy_from_slice(&new);
    Some(new.len())
}
