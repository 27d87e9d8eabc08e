//! Files of the kernel that are read again and again.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const FILE_MAX: usize = 64 << 20;

/// Room for one file's text at a time.
#[derive(Debug, Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// Reads a file that the kernel makes in one piece, so that a short read is its end.
    pub fn record(&mut self, file: &File) -> Option<&str> {
        self.read(file, true)
    }

    fn read(&mut self, file: &File, is_one_piece: bool) -> Option<&str> {
        let mut length = 0;
        loop {
            if length == self.0.len() {
                self.0.resize((length * 2).clamp(8192, FILE_MAX), 0);
            }
            let count = file.read_at(&mut self.0[length..], length as u64).ok()?;
            length += count;
            if count == 0 || (is_one_piece && length < self.0.len()) {
                break;
            }
        }
        let bytes = &mut self.0[..length];
        if str::from_utf8(bytes).is_err() {
            bytes.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'?');
        }
        str::from_utf8(bytes).ok()
    }
}

/// A file that stays open from its first reading on.
#[derive(Debug)]
pub struct Kept {
    path: PathBuf,
    file: Option<File>,
}

impl Kept {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// Its text now; empty if it cannot be read.
    pub fn text<'a>(&mut self, buffer: &'a mut Buffer) -> &'a str {
        self.file = self.file.take().or_else(|| File::open(&self.path).ok());
        self.file.as_ref().and_then(|file| buffer.read(file, false)).unwrap_or_default()
    }
}

/// The numbers after `keys`, in lines of `key value` or `key: value`.
pub fn numbers<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut found = [None; N];
    for (key, rest) in text.lines().filter_map(|line| line.split_once([':', ' '])) {
        if let Some(at) = keys.iter().position(|&wanted| wanted == key) {
            found[at] = rest.split_ascii_whitespace().next().and_then(|word| word.parse().ok());
        }
    }
    found
}
