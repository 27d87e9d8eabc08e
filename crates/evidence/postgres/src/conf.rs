//! postgresql.conf as a server would read it: with its includes, and postgresql.auto.conf last.

mod line;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use unstall_core::Bytes;
use unstall_text::printable;
use unstall_timeline::DatabaseInfo;

pub use self::line::{Assignment, names};

/// What `ALTER SYSTEM` writes, and a server reads last.
pub const AUTO: &str = "postgresql.auto.conf";
/// The server's own limit.
const DEPTH_MAX: usize = 10;
const FILES_MAX: usize = 1000;
const SIZE_MAX: Bytes = Bytes::mib(4);
const UNREADABLE: &str =
    "PostgreSQL cannot read a byte order mark or UTF-16; save the file as plain UTF-8";

/// Why a configuration cannot be read. It names the file and the line, and quotes no value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A server's configuration.
#[derive(Debug, Default)]
pub struct Conf {
    /// The settings that the files name, and the version if the data directory shows it.
    pub info: DatabaseInfo,
    /// Sentences on the files that had to be left out.
    pub notes: Vec<String>,
    data_directory: Option<PathBuf>,
    files: usize,
    size: Bytes,
    assignments: usize,
}

impl Conf {
    /// Reads a file, or the postgresql.conf in a folder.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let path = if path.is_dir() { path.join("postgresql.conf") } else { path.into() };
        let mut conf = Self::default();
        let text = conf.load(&path).map_err(|why| Error(format!("{}: {why}", printable(&path))))?;
        conf.take(&path, &text, 0)?;
        let beside = path.parent().unwrap_or(&path);
        // A copy of the files is often all in one folder.
        let named = conf.data_directory.as_ref().map(|folder| beside.join(folder));
        let data = named.filter(|_| !beside.join(AUTO).exists()).unwrap_or(beside.into());
        conf.include(&data.join(AUTO), data == beside, 0)?;
        if conf.assignments == 0 {
            return Err(Error(format!("{} holds no settings", printable(&path))));
        }
        let file = Some(data.join("PG_VERSION")).filter(|file| file.is_file());
        conf.info.version = file.and_then(|file| version(&conf.load(&file).ok()?));
        Ok(conf)
    }

    fn load(&mut self, path: &Path) -> io::Result<String> {
        let mut bytes = Vec::new();
        File::open(path)?.take((SIZE_MAX - self.size).0 + 1).read_to_end(&mut bytes)?;
        self.size += Bytes(bytes.len() as u64);
        if self.size > SIZE_MAX {
            let why = format!("a configuration can be at most {SIZE_MAX} in all");
            return Err(io::Error::new(ErrorKind::FileTooLarge, why));
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn take(&mut self, path: &Path, text: &str, depth: usize) -> Result<(), Error> {
        let folder = path.parent().unwrap_or(path);
        for (line, number) in text.lines().zip(1..) {
            let fault = |why: &str| Error(format!("{}, line {number}: {why}", printable(path)));
            if line.starts_with('\u{feff}') || line.contains('\0') {
                return Err(fault(UNREADABLE));
            }
            let Some(set) = Assignment::parse(line).map_err(fault)? else { continue };
            self.assignments += 1;
            match set.name.as_str() {
                "include" => self.include(&folder.join(&set.value), false, depth + 1)?,
                "include_if_exists" => self.include(&folder.join(&set.value), true, depth + 1)?,
                "include_dir" => self.include_folder(&folder.join(&set.value), depth + 1)?,
                "data_directory" => self.data_directory = Some(set.value.into()),
                name => {
                    let Some(value) = set.kept() else { continue };
                    let value = value.map_err(|kind| fault(&format!("{name} must be {kind}")))?;
                    self.info.settings.insert(set.name, value);
                }
            }
        }
        Ok(())
    }

    fn include(&mut self, path: &Path, is_optional: bool, depth: usize) -> Result<(), Error> {
        self.files += 1;
        if depth > DEPTH_MAX || self.files > FILES_MAX {
            return Err(Error(format!(
                "{}: includes go in a circle, over {DEPTH_MAX} deep or over {FILES_MAX} in all",
                printable(path)
            )));
        }
        // Opening a pipe would wait for ever.
        let text = fs::metadata(path).and_then(|found| match found.is_file() {
            true => self.load(path),
            false => Err(io::Error::other("it is not a file")),
        });
        match text {
            Ok(text) => return self.take(path, &text, depth),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                return Err(Error(format!("{}: {error}", printable(path))));
            }
            Err(error) if is_optional && error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.leave_out(path, &error),
        }
        Ok(())
    }

    fn include_folder(&mut self, folder: &Path, depth: usize) -> Result<(), Error> {
        let entries = fs::read_dir(folder).inspect_err(|error| self.leave_out(folder, error));
        let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let is_read = |name: &[u8]| name.ends_with(b".conf") && !name.starts_with(b".");
        let mut names: Vec<_> = names.filter(|name| is_read(name.as_encoded_bytes())).collect();
        names.sort();
        names.iter().try_for_each(|name| self.include(&folder.join(name), false, depth))
    }

    fn leave_out(&mut self, path: &Path, error: &io::Error) {
        self.notes.push(format!("{} is left out, and may set more: {error}", printable(path)));
    }
}

/// From the text of `PG_VERSION`.
fn version(text: &str) -> Option<u32> {
    let (major, minor) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
    Some(u32::from(major.parse::<u8>().ok()?) * 10_000 + u32::from(minor.parse::<u8>().ok()?) * 100)
}
