//! What `unstall status` accepts from guard's socket, and prints. Guard reads nothing from it.
#![no_main]
#![allow(dead_code, reason = "the command is a program, so its files are included whole")]

#[path = "../../../crates/unstall/src/status/figures.rs"]
mod figures;
#[path = "../../../crates/unstall/src/floods.rs"]
mod floods;
#[path = "../../../crates/unstall/src/status/json.rs"]
mod json;
#[path = "../../../crates/unstall/src/status/text.rs"]
mod text;

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use unstall_fuzz::{assert_printable, scratch};
use unstall_guard::status::{ask, to_record};
use unstall_text::Clock;
use unstall_timeline::Time;

use self::figures::{backlog_time, sampled};
use self::floods::Row;

/// A stand-in for guard: its state folder, and where it takes its answer to the next client from.
static GUARD: LazyLock<(PathBuf, Sender<Vec<u8>>)> = LazyLock::new(|| {
    let (folder, (sender, answers)) = (scratch(), mpsc::channel::<Vec<u8>>());
    let listener = UnixListener::bind(folder.join("guard.sock")).expect("a socket of our own");
    std::thread::spawn(move || {
        for answer in answers {
            listener.accept().expect("a client").0.write_all(&answer).expect("a reader");
        }
    });
    (folder, sender)
});

libfuzzer_sys::fuzz_target!(|answer: &[u8]| {
    GUARD.1.send(answer.into()).expect("the stand-in runs");
    let status = match ask(&GUARD.0, Duration::from_secs(60)) {
        Ok(status) => status.expect("the stand-in listens"),
        Err(error) => return assert_printable(&format!("{error:#}")),
    };
    let rows: Vec<_> =
        status.floods.iter().map(|it| Row::live(to_record(it), it.file.clone())).collect();
    let clock = Clock::new(Some(3600));
    assert_printable(&text::running(&status, &rows, Time(1 << 41), clock));
    assert!(json::document(Some(&status), &rows, clock).is_object());
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, size_max: usize, seed: u32| {
    unstall_fuzz::text::mutate(data, size, size_max, seed)
});
