//! The folders that the kernel's NFS server offers, from files in the format of exports(5).

use std::path::{Path, PathBuf};

use unstall_host::Root;
use unstall_host::mounts::unescaped;

use crate::inside;

/// What `exportfs` has put in force, whether or not it came from a file.
const IN_FORCE: &str = "/var/lib/nfs/etab";

/// A folder that some client may write to.
#[derive(Debug, PartialEq, Eq)]
pub struct Export {
    pub path: PathBuf,
    /// Whether such a client's COMMIT is answered without a sync.
    pub is_async: bool,
    /// Whether the file systems mounted below it are exported with it.
    pub crosses_mounts: bool,
    /// `FILE:LINE`.
    pub place: String,
}

/// Those in the administrator's files, and then those in force.
pub fn read(root: &Root) -> Vec<Export> {
    let names = inside::names(root, "etc/exports.d").into_iter();
    let extra = names.filter(|name| name.ends_with(".exports") && !name.starts_with('.'));
    let extra = extra.map(|name| format!("/etc/exports.d/{name}"));
    let files = ["/etc/exports".to_owned()].into_iter().chain(extra).chain([IN_FORCE.into()]);
    let of_file = |file: String| {
        let real = root.resolve(&file).filter(|real| root.join(real).is_file());
        parse(&real.and_then(|real| inside::text(root, real)).unwrap_or_default(), &file)
    };
    files.flat_map(of_file).collect()
}

/// As exportfs reads it: a byte order mark is part of the first path, and only a backslash directly
/// before the line feed continues a line.
fn parse(text: &str, file: &str) -> Vec<Export> {
    let (mut exports, mut entry, mut first) = (Vec::new(), Vec::new(), 1);
    for (line, at) in text.split('\n').chain([""]).zip(1..) {
        let continued = line.strip_suffix('\\');
        let has_comment = split(continued.unwrap_or(line), &mut entry);
        if continued.is_none() || has_comment {
            exports.extend(export(&entry, || format!("{file}:{first}")));
            entry.clear();
            first = at + 1;
        }
    }
    exports
}

/// Adds the words of `line` without their quotes, and tells whether a comment ended it.
fn split(line: &str, words: &mut Vec<String>) -> bool {
    let (mut word, mut is_quoted) = (String::new(), false);
    for c in line.chars().chain([' ']) {
        match c {
            '"' => is_quoted = !is_quoted,
            '#' if !is_quoted && word.is_empty() => return true,
            _ if is_quoted || !c.is_ascii_whitespace() => word.push(c),
            _ if word.is_empty() => {}
            _ => words.push(std::mem::take(&mut word)),
        }
    }
    false
}

/// The options of one client. An export is read-only and `sync` unless it says otherwise.
#[derive(Clone, Copy, Default)]
struct Options {
    is_writable: bool,
    is_async: bool,
    crosses_mounts: bool,
}

impl Options {
    fn with(mut self, list: &str) -> Self {
        for option in list.split(',') {
            match option {
                "rw" | "ro" => self.is_writable = option == "rw",
                "async" | "sync" => self.is_async = option == "async",
                "crossmnt" | "nocrossmnt" => self.crosses_mounts = option == "crossmnt",
                _ => {}
            }
        }
        self
    }
}

fn export(words: &[String], place: impl Fn() -> String) -> Option<Export> {
    let (path, rest) = words.split_first().filter(|(path, _)| Path::new(path).is_absolute())?;
    let (mut defaults, mut clients) = (Options::default(), Vec::new());
    for word in rest {
        match (word.strip_prefix('-'), word.split_once('(')) {
            (Some(list), _) => defaults = defaults.with(list),
            (_, Some((_, list))) => clients.push(defaults.with(list.trim_end_matches(')'))),
            _ => clients.push(defaults),
        }
    }
    // With no client named, everybody is one.
    clients.extend(clients.is_empty().then_some(defaults));
    clients.retain(|client| client.is_writable);
    (!clients.is_empty()).then(|| Export {
        path: unescaped(path).components().collect(),
        is_async: clients.iter().any(|client| client.is_async),
        crosses_mounts: clients.iter().any(|client| client.crosses_mounts),
        place: place(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(text: &str) -> Vec<String> {
        let tell = |it: Export| format!("{} {} {}", it.path.display(), it.is_async, it.place);
        parse(text, "f").into_iter().map(tell).collect()
    }

    #[test]
    fn only_a_client_that_may_write_counts() {
        assert_eq!(told("/a x(ro,async) y(rw)\n/b x(async)\n/c\n/d x"), ["/a false f:1"]);
        assert_eq!(told("/a x(rw,async,sync)\n/b/ (rw,async)"), ["/a false f:1", "/b true f:2"]);
    }

    #[test]
    fn defaults_hold_for_the_rest_of_their_line() {
        let text = "/a -rw,async x(sync)\n/b x(rw) -async y(rw)\n/c x(rw)\n/d -rw,async";
        assert_eq!(told(text), ["/a false f:1", "/b true f:2", "/c false f:3", "/d true f:4"]);
    }

    #[test]
    fn quotes_escapes_comments_and_continued_lines_are_read() {
        let text = "# /old x(rw,async) \\\n\"/a #b\" x(rw) \\\n\ty(rw,async)\n\
            /c\\040d x(rw) # y(rw,async)\n/e x(rw,async) \\";
        assert_eq!(told(text), ["/a #b true f:2", "/c d false f:4", "/e true f:5"]);
    }

    #[test]
    fn what_an_editor_adds_unseen_counts_as_it_does_for_exportfs() {
        assert_eq!(told("\u{feff}/a x(rw,async)\r\n/b x(rw,async)\r\n"), ["/b true f:2"]);
        assert_eq!(told("/a\u{a0}x(rw,async)"), [""; 0]);
        for end in ["\\\r\n", "\\ \n"] {
            assert_eq!(told(&format!("/a x(rw) {end} y(rw,async)")), ["/a false f:1"]);
        }
    }
}
