//! One text as the guard's file, postgresql.conf, a table of mounts, and a flag's value a line.
#![no_main]

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::LazyLock;

use unstall_core::{Bytes, Rate, parse_duration};
use unstall_fuzz::{assert_printable, put, scratch};
use unstall_guard::config::Config;
use unstall_host::mounts::Mounts;
use unstall_import::{Date, Zone};
use unstall_postgres::Conninfo;
use unstall_postgres::conf::{Assignment, Conf};

/// One level down, so that `..` is still ours.
static FILE: LazyLock<PathBuf> = LazyLock::new(|| scratch().join("data/postgresql.conf"));

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    // Without a slash or an escape for one, no include can name a file of the machine.
    put(FILE.clone(), file.iter().copied().filter(|b| !b"/\\".contains(b)).collect::<Vec<_>>());
    check(Conf::read(&FILE));
    check(Config::load(Some(&FILE)));
    let _ = Mounts::parse(file).containing("/a/b".as_ref());

    let text = String::from_utf8_lossy(file);
    check(Config::parse(&text).map(|config| config.general()));
    for line in text.lines() {
        check(Assignment::parse(line).map(|set| set?.kept()));
        check(line.parse::<Bytes>().map(|size| size.to_string()));
        check(line.parse::<Rate>().map(|rate| rate.to_string()));
        check(parse_duration(line));
        check(line.parse::<Zone>());
        check(line.parse::<Date>());
        check(line.parse::<Conninfo>());
    }
});

#[track_caller]
fn check<T>(result: Result<T, impl Display>) {
    if let Err(error) = result {
        assert_printable(&format!("{error:#}"));
    }
}
