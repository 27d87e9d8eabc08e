//! Reads whatever an admin has kept of an incident into one [`Timeline`].
//!
//! `files` unpacks each file and detects its kind. A text goes through `tidy` and `paste` to the
//! `formats`, which fill a `sink`. At the end `align` puts all inputs on one clock.

mod align;
mod cells;
mod clock;
mod error;
mod files;
mod fold;
mod format;
mod formats;
mod margin;
mod number;
mod options;
mod paste;
mod plausible;
mod sink;
mod source;
mod stamp;
mod tidy;
mod unread;

use std::io::Read;
use std::path::PathBuf;

use unstall_timeline::Timeline;
use unstall_timeline::annex::Annex;

pub use error::{Error, Problem};
pub use options::{DateOrder, Options, Zone};
pub use stamp::Date;

/// Reads files, folders and `-`, which is stdin.
pub fn read(paths: &[PathBuf], options: &Options) -> Result<Timeline, Error> {
    read_with_annex(paths, options).map(|(timeline, _)| timeline)
}

/// [`read`], and the evidence that a timeline has no place for.
#[doc(hidden)]
pub fn read_with_annex(paths: &[PathBuf], options: &Options) -> Result<(Timeline, Annex), Error> {
    read_into(sink::Store::new(options), paths)
}

/// [`read_with_annex`], in bounded memory: the calmest minutes of a long text become one tick each.
#[doc(hidden)]
pub fn read_folded(paths: &[PathBuf], options: &Options) -> Result<(Timeline, Annex), Error> {
    let mut store = sink::Store::new(options);
    store.rows.fold_at = Some(fold::TICKS_MAX);
    read_into(store, paths)
}

fn read_into(mut store: sink::Store, paths: &[PathBuf]) -> Result<(Timeline, Annex), Error> {
    files::read_all(paths, &mut store)?;
    Ok(align::finish(store))
}

/// Reads one stream as if it were a file called `name`.
pub fn read_from(name: &str, source: impl Read, options: &Options) -> Result<Timeline, Error> {
    read_from_with_annex(name, source, options).map(|(timeline, _)| timeline)
}

/// [`read_from`], and the evidence that a timeline has no place for.
#[doc(hidden)]
pub fn read_from_with_annex(
    name: &str,
    source: impl Read,
    options: &Options,
) -> Result<(Timeline, Annex), Error> {
    let mut store = sink::Store::new(options);
    files::read(name, Box::new(source), &mut store)
        .map_err(|problem| Error { path: name.into(), problem })?;
    Ok(align::finish(store))
}

/// A line on each format that is read.
#[doc(hidden)]
pub fn understood() -> impl Iterator<Item = &'static str> {
    let formats = formats::ALL.iter().map(|kind| kind.description).filter(|text| !text.is_empty());
    formats.chain(["any of these in gzip, zstd, bzip2 or xz"])
}
