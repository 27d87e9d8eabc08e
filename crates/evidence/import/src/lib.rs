//! Reads whatever an admin has kept of an incident into one [`Timeline`].
//!
//! `files` unpacks each file and detects its kind. A text goes through `tidy` and `paste` to the
//! `formats`, which fill a `sink`. At the end `align` puts all inputs on one clock.

mod align;
mod cells;
mod clock;
mod error;
mod files;
mod format;
mod formats;
mod number;
mod options;
mod paste;
mod plausible;
mod sink;
mod source;
mod stamp;
mod tidy;

use std::io::Read;
use std::path::PathBuf;

use unstall_recording::Flood;
use unstall_timeline::Timeline;

pub use error::{Error, Problem};
pub use options::{DateOrder, Options, Zone};
pub use stamp::Date;

/// Reads files, folders and `-`, which is stdin.
pub fn read(paths: &[PathBuf], options: &Options) -> Result<Timeline, Error> {
    read_with_floods(paths, options).map(|(timeline, _)| timeline)
}

/// [`read`], and the floods that guard paced in any recordings, oldest first.
#[doc(hidden)]
pub fn read_with_floods(
    paths: &[PathBuf],
    options: &Options,
) -> Result<(Timeline, Vec<Flood>), Error> {
    let mut store = sink::Store::new(options);
    files::read_all(paths, &mut store)?;
    let floods = std::mem::take(&mut store.floods).into_vec();
    Ok((align::finish(store), floods))
}

/// Reads one stream as if it were a file called `name`.
pub fn read_from(name: &str, source: impl Read, options: &Options) -> Result<Timeline, Error> {
    let mut store = sink::Store::new(options);
    files::read(name, Box::new(source), &mut store)
        .map_err(|problem| Error { path: name.into(), problem })?;
    Ok(align::finish(store))
}
