use std::time::Duration;

use unstall_core::Bytes;
use unstall_timeline::{DeviceTick, NfsCalls, NfsMount, NfsServer};

use crate::testing::{Row, found, table};
use crate::{Confidence, Severity, Verdict, diagnose};

/// Calls of 32 KiB, with their mean times in the client and on the way.
fn calls(count: u64, wait_ms: u64, reply_ms: u64) -> Option<NfsCalls> {
    let sum = |ms| Duration::from_millis(ms * count);
    let (queued, round_trip, total) = (Some(sum(wait_ms)), sum(reply_ms), sum(wait_ms + reply_ms));
    let bytes = Bytes::kib(32 * count);
    Some(NfsCalls { count, retransmissions: 0, bytes, queued, round_trip, total })
}

fn row(change: impl FnOnce(&mut NfsMount)) -> Row {
    let mut nfs = NfsMount { light: calls(20, 0, 1), ..NfsMount::default() };
    change(&mut nfs);
    let device = DeviceTick { name: "/n".into(), nfs: Some(nfs.into()), ..DeviceTick::default() };
    Row::new().with(|tick| tick.devices.push(device))
}

fn ids(runs: &[(usize, Row)]) -> Vec<&'static str> {
    diagnose(&table(runs)).findings.iter().map(|finding| finding.id).collect()
}

#[test]
fn each_delay_is_told_from_the_others() {
    let lossy = calls(50, 0, 9).map(|calls| NfsCalls { retransmissions: 5, ..calls });
    for (id, verdict, row) in [
        ("nfs-client-queue", Verdict::WriteBack, row(|it| it.write = calls(99, 2000, 60))),
        ("nfs-slow-commit", Verdict::WriteBack, row(|it| it.commit = calls(1, 0, 1200))),
        ("nfs-slow-write", Verdict::WriteBack, row(|it| it.write = calls(9, 10, 900))),
        ("nfs-slow-read", Verdict::OtherCause, row(|it| it.read = calls(9, 0, 90))),
        ("nfs-retransmits", Verdict::OtherCause, row(|it| it.write = lossy)),
        (
            "nfs-slow-network",
            Verdict::OtherCause,
            row(|it| (it.read, it.light) = (calls(9, 0, 90), calls(20, 0, 80))),
        ),
    ] {
        let runs = [(5, row)];
        assert_eq!((ids(&runs), diagnose(&table(&runs)).verdict), (vec![id], verdict));
    }
    let well = row(|it| (it.write, it.commit) = (calls(99, 40, 9), calls(1, 0, 80)));
    assert_eq!(ids(&[(60, well)]), [""; 0]);
}

#[test]
fn light_calls_that_wait_behind_writes_do_not_blame_the_network() {
    let loaded = row(|it| (it.write, it.light) = (calls(99, 2000, 300), calls(2, 900, 300)));
    assert_eq!(ids(&[(9, loaded)]), ["nfs-client-queue"]);
}

#[test]
fn a_slow_call_with_nothing_to_compare_it_with_is_unsure() {
    let alone = row(|it| (it.read, it.light) = (calls(9, 0, 90), None));
    assert_eq!(found("nfs-slow-read", &table(&[(5, alone)])).unwrap().confidence, Confidence::Low);
}

#[test]
fn totals_count_only_until_intervals_are_known() {
    let past = || (1, row(|it| (it.write, it.is_total) = (calls(99, 2000, 60), true)));
    let severity = |runs: &[_]| found("nfs-client-queue", &table(runs)).unwrap().severity;
    let now = (2, row(|it| it.write = calls(4, 0, 2)));
    assert_eq!(super::figures(&table(&[past()])).writes, Some(99));
    assert_eq!(super::figures(&table(&[past(), now.clone()])).writes, Some(8));
    assert_eq!(
        [severity(&[past()]), severity(&[past(), now])],
        [Severity::Warning, Severity::Info]
    );
}

#[test]
fn silence_takes_an_unanswered_call_that_is_not_a_commit() {
    let traffic = |sent, answered, commit| {
        (1, row(|it| (it.sent, it.answered, it.commit) = (Some(sent), Some(answered), commit)))
    };
    let idle = |seconds| (seconds, Row::new());
    assert_eq!(ids(&[traffic(9, 8, None), idle(9)]), ["nfs-no-reply"]);
    assert_eq!(ids(&[traffic(9, 8, None), idle(9), traffic(0, 1, None)]), ["nfs-no-reply"]);
    assert_eq!(ids(&[traffic(9, 8, None), idle(2), traffic(0, 1, None), idle(9)]), [""; 0]);
    assert_eq!(ids(&[traffic(9, 9, None), idle(9)]), [""; 0]);
    let committed = traffic(0, 1, calls(1, 0, 9500));
    assert_eq!(ids(&[traffic(9, 8, None), idle(9), committed]), ["nfs-slow-commit"]);

    // The client's answer to a callback is a send that nothing replies to.
    assert_eq!(ids(&[traffic(2, 1, None), idle(60), traffic(1, 1, None)]), [""; 0]);
    let severity = |runs: &[_]| found("nfs-no-reply", &table(runs)).unwrap().severity;
    assert_eq!(severity(&[traffic(2, 1, None), idle(9)]), Severity::Warning);
    assert_eq!(severity(&[traffic(2, 1, None), traffic(1, 0, None), idle(9)]), Severity::Critical);
}

#[test]
fn a_server_shows_how_much_each_commit_covers() {
    let served = |mib| {
        let (written, commits) = (Some(Bytes::mib(mib)), Some(1));
        let server = NfsServer { written, commits, ..NfsServer::default() };
        ids(&[(5, Row::new().with(|tick| tick.nfs_server = Some(server.into())))])
    };
    assert_eq!((served(45), served(4)), (vec!["nfs-large-commits"], vec![]));
}
