use unstall_core::Bytes;
use unstall_timeline::{Origin, Procedure};

use super::*;

/// Rounds of 45 MiB: `go` ms of writing, then a `pause` that starts with a `commit`.
fn rounds(count: i64, go: i64, pause: i64, commit: i64) -> Capture {
    let [client, server] = [1, 2].map(|host| [192, 0, 2, host].into());
    let mut capture = Capture::new(Origin::default(), client, server, Time(0));
    capture.progress.push((Time(0), Bytes::ZERO));
    for round in 1..=count {
        let (end, written) = (round * (go + pause) - pause, Bytes::mib(45 * round as u64));
        let (origin, span) = (Origin::default(), Time(end)..Time(end + commit));
        capture.commits.push(CommitWait { origin, span, unstable: Bytes::mib(45) });
        capture.progress.push((Time(end), written));
        capture.written = Some(written);
        if round < count && pause > 0 {
            capture.pauses.push(Time(end)..Time(end + pause));
        }
    }
    capture.procedures.insert("WRITE", Procedure { replies: 1000, ..Procedure::default() });
    capture
}

fn judge(capture: Capture) -> Finding {
    let mut findings = rule(&Timeline { captures: vec![capture], ..Timeline::default() });
    assert_eq!(findings.len(), 1);
    findings.remove(0)
}

#[test]
fn waits_for_commit_between_bursts_are_stop_and_go() {
    let finding = judge(rounds(5, 500, 1250, 1240));
    assert_eq!((finding.id, finding.severity), ("nfs-stop-and-go", Severity::Critical));
    assert!(finding.summary.contains("66% of the time"), "{}", finding.summary);
    let rates = "225 MiB went at 90 MiB/s between the stops, and 30 MiB/s overall.";
    assert_eq!((&*finding.evidence[1].text, finding.spans.len()), (rates, 4));
}

#[test]
fn commits_that_stop_nothing_or_little_are_not() {
    let (beside_writes, idle_client) = (rounds(5, 1500, 0, 1240), rounds(5, 500, 3000, 300));
    let (rare, once) = (rounds(5, 10_000, 300, 300), rounds(2, 500, 1250, 1240));
    for capture in [beside_writes, idle_client, rare, once] {
        assert_eq!(judge(capture).id, "nfs-no-stops");
    }
}

#[test]
fn commits_that_overlap_count_once() {
    let mut capture = rounds(5, 500, 1000, 300);
    capture.commits = capture.commits.iter().flat_map(|one| vec![one.clone(); 3]).collect();
    assert_eq!(judge(capture).id, "nfs-no-stops");
}

#[test]
fn an_idle_hour_does_not_dilute_it() {
    let mut capture = rounds(5, 500, 1250, 1240);
    capture.pauses.push(Time(7500)..Time(3_600_000));
    capture.progress.push((Time(3_600_000), Bytes::mib(225)));
    assert!(judge(capture).summary.contains("66% of the time"));
}

#[test]
fn a_patchy_capture_is_less_sure() {
    let capture = Capture { stray_replies: 500, ..rounds(5, 500, 1250, 1240) };
    assert_eq!(judge(capture).confidence, Confidence::Medium);
}

#[test]
fn one_long_commit_at_the_end_is_named() {
    let finding = judge(rounds(1, 500, 0, 9000));
    assert_eq!(finding.summary, "A COMMIT from 192.0.2.1 to 192.0.2.2 waited 9.0 s");
}
