//! PostgreSQL's log, psql's output and the kernel's log.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use unstall_import::Options;
use unstall_timeline::{Time, Timeline, Trigger, What};

const END: &str = "checkpoint complete: wrote 2143 buffers (1.6%); 0 WAL file(s) added, 0 removed, \
    3 recycled; write=1.213 s, sync=13.589 s, total=14.900 s; sync files=8, longest=10.422 s, \
    average=1.698 s; distance=4096 kB, estimate=5000 kB";
const AT: &str = "2024-03-01 12:00:00 UTC";
const NOON: Option<Time> = Some(Time(1_709_294_400_000));

fn read(text: &str) -> Timeline {
    unstall_import::read_from("log", text.as_bytes(), &Options::default()).unwrap()
}

fn csv(message: &str) -> String {
    format!("{AT},,,45,,65e1.2d,2,,{AT},,0,LOG,00000,\"{message}\",,,,,,,,,\"\"\n")
}

#[test]
fn every_destination_gives_the_same_checkpoint() {
    let plain = read(&format!("{AT} [45] LOG:  {END}"));
    let What::Checkpoint(checkpoint) = &plain.events[0].what else { panic!() };
    assert_eq!((checkpoint.buffers, checkpoint.files), (2143, Some(8)));
    assert_eq!(checkpoint.sync, Duration::from_millis(13_589));
    let (head, tail) = END.split_once(" sync=").unwrap();
    let syslog = "Mar  1 12:00:00 db postgres";
    let cloud = r#""logName": "projects/p/logs/cloudsql.googleapis.com%2Fpostgres.log""#;
    let (payload, time) = (format!(r#""textPayload": "LOG:  {END}""#), "2024-03-01T12:00:00Z");
    for (text, service) in [
        (format!("[45] <{AT}> db=LOG:  00000: {END}"), None),
        (format!("1709294400.000 LOG: {END}"), None),
        (format!("{AT} LOG:  {head}\nsync={tail}"), None),
        (
            format!(
                "{syslog}[45]: [8-1] {AT} LOG:  {head}\n{syslog}[46]: [8-2] sync=1.0 s,\n\
                {syslog}[45]: [8-2]  sync={tail}"
            ),
            None,
        ),
        (csv(END), None),
        (format!(r#"{{"timestamp":"{AT}","error_severity":"LOG","message":"{END}"}}"#), None),
        (format!("{AT}::@:[45]:LOG:  {END}"), Some("Amazon RDS")),
        (format!("{AT}-65e1c340.2d-LOG:  {END}"), Some("Azure")),
        (
            format!(
                r#"{{"category":"PostgreSQLLogs","time":"{time}","properties":{{"errorLevel":"LOG","message":"{END}"}}}}"#
            ),
            Some("Azure"),
        ),
        (format!(r#"{{{cloud},{payload},"timestamp":"{time}"}}"#), Some("Cloud SQL")),
        (
            format!("[\n {{\n  {cloud},\n  {payload},\n  \"timestamp\": \"{time}\"\n }}\n]"),
            Some("Cloud SQL"),
        ),
    ] {
        let timeline = read(&text);
        let events: Vec<_> = timeline.events.iter().map(|e| (e.time, &e.what)).collect();
        assert_eq!(events, [(NOON, &plain.events[0].what)], "{text}");
        assert_eq!(timeline.database.service, service, "{text}");
    }
}

#[test]
fn sql_that_quotes_a_message_is_not_one() {
    let quoted = format!("{AT} LOG:  {END}");
    let syslog = "Mar  1 12:00:00 db postgres[45]:";
    for text in [
        format!("{AT} LOG:  statement: select '{quoted}'\n"),
        format!("{AT} LOG:  statement: select '\n\t{quoted}\n\t{END}'\n"),
        format!("{AT} ERROR:  {END}\n"),
        format!("{syslog} [8-1] LOG:  statement: select '\n{syslog} [8-2] {quoted}'\n"),
        csv(&format!("statement: select '\n{quoted}\n{}'", csv(END).replace('"', "\"\""))),
        format!("{{\"error_severity\":\"LOG\",\"message\":\"statement: {quoted}\"}}\n"),
    ] {
        for copies in [1, 500] {
            assert_eq!(read(&text.repeat(copies)).events, [], "{text}");
        }
    }
}

#[test]
fn a_long_log_keeps_lines_triggers_and_slow_statements() {
    let quick = format!("{AT} [9] LOG:  duration: 0.412 ms  statement: select 'secret'\n");
    let timeline = read(&format!(
        "{}2024-03-01 11:59:45 UTC [45] LOG:  checkpoint starting: wal\n{AT} [45] LOG:  {END}\n\
        2024-03-01 12:00:01 UTC [9] LOG:  duration: 9000.000 ms  statement: select 'secret'\n",
        quick.repeat(2000)
    ));
    let [checkpoint, slow] = &timeline.events[..] else { panic!("{:?}", timeline.events) };
    assert!(matches!(&checkpoint.what, What::Checkpoint(c) if c.trigger == Some(Trigger::Wal)));
    assert_eq!(checkpoint.origin.line, 2002);
    assert_eq!(slow.what, What::SlowStatement(Duration::from_secs(9)));
    assert!(!format!("{timeline:?}").contains("secret"));
}

#[test]
fn the_wording_shows_the_version() {
    let old = END.replace("WAL", "transaction log");
    for (text, min, max) in [
        (old.split_once("; sync files").unwrap().0, (8, 3), Some((9, 0))),
        (old.split_once("; distance").unwrap().0, (9, 1), Some((9, 4))),
        (&old, (9, 5), Some((9, 6))),
        (END, (10, 0), Some((15, 0))),
        (&END.replace("%);", "%), wrote 3 SLRU buffers;"), (18, 0), None),
    ] {
        let database = read(&format!("LOG:  {text}")).database;
        assert_eq!((database.version_min, database.version_max), (Some(min), max));
    }
}

#[test]
fn every_layout_of_psql_gives_the_same_counters() {
    for text in [
        " checkpoints_timed | checkpoints_req | checkpoint_sync_time\n---+---+---\n 91 | 6 | 700\n(1 row)",
        "num_timed|num_requested|sync_time\n91|6|700",
        "num_timed,num_requested,sync_time\n91,6,700",
        "\"num_timed\",\"num_requested\",\"sync_time\"\n\"91\",\"6\",\"700\"",
        "-[ RECORD 1 ]-+---\nnum_timed     | 91\nnum_requested | 6\nsync_time     | 700",
        "91|6|5000|700|1|2|3|654685|84|4|2024-01-30 07:26:50.3-05",
    ] {
        let events = read(text).events;
        let [What::DatabaseCounters(all)] = events.iter().map(|e| &e.what).collect::<Vec<_>>()[..]
        else {
            panic!("{text}")
        };
        let sync = Some(Duration::from_millis(700));
        assert_eq!((all.timed, all.requested, all.sync_time), (Some(91), Some(6), sync), "{text}");
    }
}

#[test]
fn a_hung_task_reads_the_same_behind_any_prefix() {
    let report = "INFO: task kworker/u8:2:77 blocked for more than 122 seconds.\nCall Trace:\n \
        io_schedule+0x12/0x40\n ? stale+0x1/0x2\n [<ffffffff8125fa77>] balance_dirty_pages.isra.0+0x2/0x4\n\
        Call Trace:\n another+0x1/0x2";
    for prefix in [
        "",
        "[  725.795102] ",
        "[Fri Mar  1 12:00:00 2024] ",
        "Mar  1 12:00:00 db kernel: [  725.795102] ",
        "2024-03-01T12:00:00+0000 db kernel: ",
    ] {
        let text: String = report.lines().flat_map(|line| [prefix, line, "\n"]).collect();
        let events = read(&text).events;
        let What::HungTask(task) = &events[0].what else { panic!() };
        assert_eq!((task.name.as_str(), task.pid), ("kworker/u8:2", Some(77)));
        assert_eq!(task.frames, ["io_schedule", "balance_dirty_pages"], "{prefix}");
        assert_eq!(events[0].time.is_some(), prefix.contains("12:00"), "{prefix}");
    }
}

#[test]
fn errors_name_their_device_and_empty_drives_are_none() {
    let timeline = read(
        "[ 1.000000] blk_update_request: I/O error, dev sdb, sector 8 op 0x1:(WRITE)\n\
        [ 2.000000] Buffer I/O error on device dm-3, logical block 0\n\
        [ 3.000000] nvme nvme0: I/O 12 QID 3 timeout, aborting\n\
        [ 4.000000] ata1.00: failed command: WRITE FPDMA QUEUED\n\
        [ 5.000000] blk_update_request: I/O error, dev fd0, sector 0\n",
    );
    let found: Vec<_> = timeline.events.into_iter().map(|event| event.what).collect();
    let named = |name: &str| What::DeviceError { device: Some(name.into()) };
    assert_eq!(found, ["sdb", "dm-3", "nvme0", "ata1"].map(named));
}
