use unstall_core::Rate;

use super::*;

const TIMES: Times = Times { command: Duration::from_secs(9), drain: Duration::from_secs(1) };

fn on_terminal() -> Circumstances {
    Circumstances { command: "pg_dump 'a b'".to_owned(), is_terminal: true, ..Default::default() }
}

fn in_log() -> Circumstances {
    Circumstances { is_terminal: false, ..on_terminal() }
}

fn said(outcome: &Outcome, how: Circumstances) -> Vec<String> {
    lines(outcome, TIMES, &how, true)
}

fn file_system(path: &str, is_owed: bool, answer: Answer) -> FileSystem {
    FileSystem { path: path.into(), is_owed, answer, may_hide_errors: false }
}

/// A job that wrote `total` MiB to one disk, of which `written` were seen and paced.
fn copied(total: u64, written: u64) -> Outcome {
    let devices = vec![DeviceReport {
        name: "sdb".into(),
        written: Bytes::mib(written),
        speed: Some(Rate::mib_per_s(99)),
        backlog_max: Bytes::mib(written / 10),
        ..Default::default()
    }];
    Outcome {
        report: Report { devices, unseen: Some(Bytes::mib(total - written)), ..Default::default() },
        total: Some(Bytes::mib(total)),
        is_located: true,
        file_systems: vec![file_system("/mnt/my disk", true, Answer::Synced)],
        ..Default::default()
    }
}

#[test]
fn success_is_one_line_whose_speed_is_size_over_time_and_none_in_a_log() {
    let line = "400 MiB safely on sdb at 40 MiB/s, backlog at most 40 MiB; 10.0 s";
    assert_eq!(said(&copied(400, 400), on_terminal()), [line]);
    assert!(said(&copied(400, 400), in_log()).is_empty());
}

#[test]
fn a_count_that_may_be_partial_is_not_given_as_a_total() {
    let outcome = Outcome { total: None, ..copied(400, 400) };
    let line = "at least 400 MiB safely on sdb, backlog at most 40 MiB; 10.0 s";
    assert_eq!(said(&outcome, on_terminal()), [line]);
    let deleting = Outcome { cancelled: Bytes::mib(9), ..copied(400, 400) };
    assert_eq!(said(&deleting, on_terminal()), [line]);
    let unpaced = Circumstances { is_unpaced: true, ..on_terminal() };
    assert_eq!(said(&copied(400, 400), unpaced), ["400 MiB safely on sdb at 40 MiB/s; 10.0 s"]);
}

#[test]
fn escaped_writes_count_in_the_total_and_get_their_program_and_a_remedy() {
    let outcome = Outcome { unheld_writer: Some("restic".into()), ..copied(200, 11) };
    let lines = said(&outcome, on_terminal());
    assert_eq!(lines[0], "200 MiB safely on sdb at 20 MiB/s; 10.0 s");
    assert!(lines[1].starts_with("189 MiB was not paced: restic wrote it to files"), "{lines:?}");
    assert!(lines[1].ends_with("sudo unstall tune '/mnt/my disk' --apply"), "{lines:?}");
    assert_eq!(said(&outcome, in_log()), lines[1..]);
    let lines = said(&outcome, Circumstances { is_shim_off: true, ..in_log() });
    assert!(lines[0].ends_with("leave out --no-shim"), "{lines:?}");
    let elsewhere = Outcome { is_located: false, ..outcome };
    assert!(said(&elsewhere, on_terminal())[0].starts_with("200 MiB safely on disk"));
}

#[test]
fn only_what_was_synced_and_checked_is_called_safe() {
    let mut outcome = copied(400, 400);
    let unsynced = lines(&outcome, TIMES, &on_terminal(), false);
    assert_eq!(unsynced, ["400 MiB written, 0 B of it not yet on disk; 10.0 s"]);
    outcome.file_systems[0].may_hide_errors = true;
    assert!(said(&outcome, on_terminal())[0].starts_with("400 MiB synced to sdb"));
    outcome.report.devices[0].unpaced = Some(Unpaced::Withdrawn);
    assert!(said(&outcome, on_terminal())[0].starts_with("400 MiB sent to sdb"));
    outcome.file_systems[0].answer = Answer::NotSynced(Obstacle::NoAnswer);
    let line = "/mnt/my disk is not known to be synced: it did not answer in time";
    assert_eq!(said(&outcome, Circumstances { is_quiet: true, ..on_terminal() }), [line]);
    assert!(!outcome.is_durable());
}

#[test]
fn a_busy_file_system_elsewhere_is_named_but_fails_nothing() {
    let mut outcome = copied(400, 400);
    outcome.file_systems.push(file_system("/srv", false, Answer::NotSynced(Obstacle::Backlog)));
    let lines = said(&outcome, on_terminal());
    assert!(lines[1].starts_with("/srv was not synced: it may hold somebody"), "{lines:?}");
    assert!(outcome.is_durable() && said(&outcome, in_log()).is_empty());
}

#[test]
fn others_writes_are_blamed_on_a_job_only_if_it_fed_them() {
    let mut outcome = Outcome { total: Some(Bytes::ZERO), ..Outcome::default() };
    (outcome.report.streamed, outcome.report.dirtied_by_others) =
        (Some(Bytes::ZERO), Some(Bytes::mib(400)));
    let piped = |how| Circumstances { is_piped: true, ..how };
    for how in [on_terminal(), piped(on_terminal())] {
        assert_eq!(
            said(&outcome, how),
            ["saw no buffered writes to pace; whatever changed is synced"]
        );
    }
    assert!(said(&outcome, piped(in_log())).is_empty());
    outcome.report.streamed = Some(Bytes::mib(400));
    let lines = said(&outcome, piped(in_log()));
    assert!(lines[0].ends_with(r"sh -c 'pg_dump '\''a b'\'' | ... > FILE'"), "{lines:?}");
    assert!(said(&outcome, on_terminal())[0].ends_with("--pid SERVER_PID"));
}

#[test]
fn a_squeezed_neighbour_gets_share_named_unless_it_may_be_the_job_itself() {
    let mut outcome = Outcome { squeezed: vec![("sdb".into(), 0.97)], ..copied(400, 400) };
    let line =
        "others were waiting for sdb 97% of the time; to leave them more of it, use --share 50%";
    assert_eq!(said(&outcome, on_terminal())[1..], [line]);
    outcome.report.read = Some(Bytes::mib(400));
    assert_eq!(said(&outcome, on_terminal()).len(), 1);
}
