//! A packet capture in each form of a report.

#[path = "../../../unstall/tests/outputs/sample.rs"]
mod sample;

use std::time::Duration;

use unstall_core::Bytes;
use unstall_diagnose::{diagnose, figures};
use unstall_report::{Layout, Report};
use unstall_timeline::*;

/// 8 MiB in the first of four seconds, and a COMMIT in the rest.
fn timeline() -> Timeline {
    let (origin, written) = (Origin { input: 0, line: 7 }, Bytes::mib(8));
    let [client, server] = [1, 2].map(|host| [192, 0, 2, host].into());
    let calls = |calls, replies, ms| {
        let wait_max = Duration::from_millis(ms);
        Procedure { calls, replies, wait_total: wait_max, wait_max }
    };
    let (writes, commits, reads) = (calls(8, 8, 400), calls(1, 1, 3000), calls(1, 0, 0));
    let capture = Capture {
        span: Time(0)..Time(4000),
        procedures: [("WRITE", writes), ("COMMIT", commits), ("READ", reads)].into(),
        written: Some(written),
        progress: vec![(Time(0), Bytes::ZERO), (Time(1000), written)],
        commits: vec![CommitWait { origin, span: Time(1000)..Time(4000), unstable: written }],
        ..Capture::new(origin, client, server, Time(0))
    };
    let input =
        Input { path: "<a>.pcap".into(), format: "pcap", clock: Clock::Full, ..Input::default() };
    Timeline { inputs: vec![input], captures: vec![capture], ..Timeline::default() }
}

#[test]
fn every_form_has_the_counts_and_the_page_shades_the_commit() {
    let timeline = timeline();
    let (diagnosis, figures) = (diagnose(&timeline), figures(&timeline));
    let report = Report { timeline: &timeline, diagnosis: &diagnosis, figures: &figures };

    let text = report.text(Layout { columns: 300, is_coloured: false, is_full: false });
    assert!(text.contains("[<a>.pcap, packet 7]"), "{text}");
    assert!(text.contains("1 unanswered; 8 WRITE (mean 50 ms, longest 400 ms)"), "{text}");

    sample::assert_keeps("explain-capture", &report.json());
    let procedures = &report.json()["nfs_traffic"][0]["procedures"];
    assert_eq!(procedures["COMMIT"]["wait_s_max"], 3.0);
    assert_eq!(procedures["READ"], serde_json::json!({"calls": 1, "replies": 0}));
    let sums = &report.json()["figures"];
    assert!(sums["nfs_writes"] == 8 && sums["nfs_commits"] == 1, "{sums}");
    assert!(sums["nfs_commit_s_max"] == 3.0 && sums.get("nfs_read_s_mean").is_none(), "{sums}");

    let page = report.html();
    assert!(page.contains("class=\"shade\" d=\"M150 0H600V200H150z\""), "{page}");
    assert!(page.contains("d=\"M0 200h0H150V0H600\"") && !page.contains("<a>"), "{page}");
}
