//! What the commands print: JSON keeps its fields, and names stay text in every form.
#![allow(clippy::unwrap_used)]

mod sample;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use unstall_recording::{Output, Recorder};
use unstall_text::shell_words;

use self::sample::assert_keeps;

/// A machine and a sample with every field, in the middle of a stall.
const WHOLE: &str = include_str!("../../../evidence/recording/tests/version-1-whole.json");
/// It means something to a terminal, a shell, a page and a spreadsheet.
const ODD: &str = "=\x1b[2J\u{9b}\u{202e}\r\nforged';touch ran;'<blink>\",$(touch ran)";

/// Multiplies the counters.
fn scale(value: &mut Value, factor: u64) {
    let levels = ["time", "pid", "dirty", "writeback", "limit", "background_threshold", "blocked"];
    let fixed = ["paused", "writers", "cgroups", "unbroken_since", "buffer", "trace_overruns"];
    match value {
        Value::Number(number) => *value = json!(number.as_u64().unwrap() * factor),
        Value::Array(items) => items.iter_mut().for_each(|item| scale(item, factor)),
        Value::Object(map) => (map.iter_mut())
            .filter(|(key, _)| !levels.contains(&key.as_str()) && !fixed.contains(&key.as_str()))
            .for_each(|(_, value)| scale(value, factor)),
        _ => {}
    }
}

/// A folder in which `stall.rec` holds a minute of `whole`.
fn recorded(whole: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let (machine, first): (_, Value) = serde_json::from_str(whole).unwrap();
    let output = Output::open(&folder.path().join("stall.rec"), None).unwrap();
    let (recorder, machine) = (Recorder::start(output, |_| ()).unwrap(), Arc::new(machine));
    for step in 1..=7 {
        let mut sample = first.clone();
        scale(&mut sample, step);
        sample["time"] = json!(first["time"].as_u64().unwrap() + step * 10_000);
        recorder.push(&machine, &serde_json::from_value(sample).unwrap());
    }
    recorder.finish();
    folder
}

/// Its stdout, then its stderr.
fn unstall(folder: &Path, words: &[&str]) -> [String; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    let output = command.args(words).current_dir(folder).output().unwrap();
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

fn json(folder: &Path, line: &str) -> Value {
    let [printed, said] = unstall(folder, &Vec::from_iter(line.split(' ')));
    serde_json::Deserializer::from_str(&printed).into_iter().last().expect(&said).unwrap()
}

#[track_caller]
fn assert_inert(text: &str) {
    assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']) && !text.contains("\nforged"), "{text}");
}

#[test]
fn explain_and_watch_keep_their_fields() {
    let folder = recorded(WHOLE);
    let log = "2026-09-21 14:14:00 UTC [45] LOG:  checkpoint complete: wrote 2143 buffers (1.6%); \
        0 WAL file(s) added, 0 removed, 3 recycled; write=269.213 s, sync=13.589 s, total=282.900 s";
    fs::write(folder.path().join("pg.log"), log).unwrap();
    assert_keeps("explain", &json(folder.path(), "explain --json stall.rec pg.log"));
    assert_keeps("watch", &json(folder.path(), "watch --json --replay stall.rec"));
}

#[test]
fn check_keeps_its_fields() {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("proc/sys/kernel/hostname", "db1"),
        ("proc/sys/kernel/osrelease", "6.12.0"),
        ("proc/sys/vm/dirty_bytes", "12582912000"),
        ("proc/sys/vm/dirty_background_bytes", "1258291200"),
        ("proc/self/mountinfo", "1 0 8:0 / /data rw - xfs /dev/sda rw"),
        ("sys/block/sda/dev", "8:0"),
        ("sys/block/sda/queue/rotational", "1"),
        ("pg/postgresql.conf", "checkpoint_completion_target = 0.1"),
        ("pg/PG_VERSION", "15"),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    assert_keeps("check", &json(folder.path(), "check --json --root . pg"));
}

#[test]
fn names_stay_text_in_every_form() {
    let names = ["db1", "backups", "rsync", "editor", "backup.service", "user.scope", "Amazon RDS"];
    let paths = ["/srv/backup", "/srv/backup/b", "/srv/share"];
    let rename = |text: String, name: &&str| {
        let odd =
            if name.starts_with('/') { format!("{name}{ODD}") } else { ODD.to_owned() + name };
        text.replace(&json!(name).to_string(), &json!(odd).to_string())
    };
    let folder = recorded(&names.iter().chain(&paths).fold(WHOLE.into(), rename));
    symlink("stall.rec", folder.path().join(ODD)).unwrap();
    for words in [
        &["explain", "--all", ODD][..],
        &["explain", "--json", ODD],
        &["explain", "--csv", "-", ODD],
        &["explain", "--html", "-", ODD],
        &["watch", "--plain", "--replay", ODD],
        &["watch", "--json", "--replay", ODD],
    ] {
        let [printed, said] = unstall(folder.path(), words);
        assert!(printed.contains("forged"), "{words:?}: {printed}{said}");
        assert_inert(&(said + &printed));
        assert!(!(words[1] == "--html" && printed.contains("<blink>")), "{printed}");
        assert!(!(words[1] == "--csv" && printed.contains(",\"=")), "{printed}");
    }
}

#[test]
fn names_stay_text_in_errors() {
    let folder = tempfile::tempdir().unwrap();
    let missing = format!("./{ODD}/missing");
    fs::create_dir(folder.path().join(ODD)).unwrap();
    for (line, path) in [
        ("explain", &missing),
        ("watch --replay", &missing),
        ("check", &missing),
        ("check --root", &missing),
        ("drain", &missing),
        ("bench", &missing),
        ("tune", &missing),
        ("run --", &missing),
        ("guard --dry-run --config", &missing),
        ("serve --socket s", &missing),
        ("record --no-trace -o", &format!("{missing}/r")),
    ] {
        let words = Vec::from_iter(line.split(' ').chain([path.as_str()]));
        let said = unstall(folder.path(), &words).concat();
        assert!(said.contains("forged"), "{line}: {said}");
        assert_inert(&said);
    }
}

#[test]
fn no_shell_runs_a_quoted_name() {
    let folder = tempfile::tempdir().unwrap();
    for shell in ["sh", "bash"] {
        let line = format!("printf %s {}", shell_words([ODD]));
        let output = Command::new(shell).args(["-c", &line]).current_dir(&folder).output().unwrap();
        assert!(!folder.path().join("ran").exists() && output.status.success(), "{shell}");
        assert!(shell == "sh" || output.stdout == ODD.as_bytes());
    }
}

#[test]
fn an_open_descriptor_can_be_the_destination_and_a_log_keeps_its_start() {
    let folder = recorded(WHOLE);
    let script = r#"set -e; "$0" explain stall.rec --csv /dev/fd/3 3>table >/dev/null
        echo earlier >log; "$0" run --report /dev/stdout -- echo job >>log"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_unstall")]).current_dir(&folder);
    assert!(shell.status().unwrap().success());
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("table").lines().count() > 1);
    assert!(read("log").starts_with("earlier\njob\n{"), "{}", read("log"));
}
