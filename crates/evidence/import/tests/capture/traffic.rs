//! What the network and the capture do to a conversation.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unstall_core::Bytes;
use unstall_diagnose::{Verdict, diagnose, figures};
use unstall_timeline::Time;

use crate::wire::{record, words};
use crate::*;

#[test]
fn stop_and_go_is_measured_and_found() {
    let timeline = read(&ETHERNET.pcap(&usual(), false));
    let capture = &timeline.captures[0];
    assert_eq!(format!("{} {}", capture.client, capture.server), "192.0.2.1 192.0.2.2");
    let (writes, noon) = (capture.procedure("WRITE"), 1_709_294_400_000);
    assert_eq!((writes.calls, writes.wait_mean()), (15, Some(Duration::from_millis(20))));
    assert_eq!(capture.progress.last(), Some(&(Time(noon + 2800), Bytes::kib(60))));
    let first = &capture.commits[0];
    assert_eq!((first.origin.line, first.unstable), (21, Bytes::kib(20)));
    assert_eq!(first.span, Time(noon + 100)..Time(noon + 1350));
    let diagnosis = diagnose(&timeline);
    assert_eq!(diagnosis.verdict, Verdict::WriteBack);
    assert!(diagnosis.findings[0].summary.contains("stop and go: 89%"));
}

#[test]
fn a_start_in_mid_stream_costs_only_the_call_that_is_cut() {
    let mut talk = Talk::new(1448);
    let calls = (1..=4).map(|xid| record(&call(xid, 3, WRITE, SIZE), usize::MAX));
    talk.stream(false, &calls.collect::<Vec<_>>().concat()[777..]);
    (1..=4).for_each(|xid| talk.tcp(true, &reply(xid, 0, SIZE)));
    // Too short for a WRITE's.
    talk.tcp(true, &reply(9, 0, SIZE)[..128]);
    let capture = capture(&talk.packets);
    assert_eq!((capture.procedure("WRITE").replies, capture.stray_replies), (3, 2));
    assert_eq!(capture.written, Some(Bytes::kib(16)));
}

#[test]
fn a_packet_that_the_capture_lost_costs_at_most_its_message() {
    for lost in 4..usual().len() {
        let mut packets = usual();
        packets.remove(lost);
        let capture = capture(&packets);
        let replies: u64 = capture.procedures.values().map(|one| one.replies).sum();
        let is_payload = usual()[lost].bytes[20..].iter().all(|byte| *byte == 0x80);
        assert_eq!(replies, if is_payload { 18 } else { 17 }, "packet {lost}");
    }
}

#[test]
fn a_call_that_is_sent_again_counts_once_and_waits_from_the_first_time() {
    let mut talk = Talk::new(0);
    for (ms, is_reply) in [(0, false), (700, false), (900, true), (901, false), (950, true)] {
        talk.ms = ms;
        talk.udp(is_reply, &if is_reply { reply(5, 0, SIZE) } else { call(5, 3, WRITE, SIZE) });
    }
    let capture = capture(&talk.packets);
    let writes = capture.procedure("WRITE");
    assert_eq!((writes.calls, writes.replies, writes.wait_max.as_millis()), (1, 1, 900));
    assert_eq!((capture.repeated_calls, capture.stray_replies), (2, 0));
    assert_eq!(capture.written, Some(Bytes::kib(4)));
}

#[test]
fn connections_add_up_and_only_what_the_server_took_is_written() {
    let mut talk = Talk::new(1448);
    // The second connection reuses the first one's port.
    for (xid, port, status, count) in [(1, 700, 0, SIZE), (2, 700, 0, 1024), (2, 701, 28, SIZE)] {
        (talk.port, talk.next) = (port, [100, 100]);
        talk.connect();
        talk.tcp(false, &call(xid, 3, WRITE, SIZE));
        talk.tcp(true, &reply(xid, status, count));
    }
    let capture = capture(&talk.packets);
    assert_eq!((capture.procedure("WRITE").replies, capture.written), (3, Some(Bytes::kib(5))));
}

#[test]
fn kerberos_hides_sizes_only_when_it_encrypts() {
    for (service, written) in [(1, Some(Bytes(8))), (2, Some(Bytes(8))), (3, None)] {
        let wrapping: &[u32] = if service == 1 { &[] } else { &[40, 1] };
        let head = [1, 0, 2, 100_003, 3, WRITE, 6, 20, 1, 0, 1, service, 0, 6, 4, 77];
        let mut talk = Talk::new(1448);
        talk.tcp(false, &[&head, wrapping, &[4, 1, 0, 0, 8, 0, 8, 0, 0]].map(words).concat());
        talk.tcp(true, &[&[1, 1, 0, 6, 4, 77, 0], wrapping, &[0, 0, 0, 8, 0]].map(words).concat());
        let capture = capture(&talk.packets);
        assert_eq!((capture.procedure("WRITE").replies, capture.written), (1, written));
    }
}

#[test]
fn version_4_is_counted_and_pointed_to_mountstats() {
    let mut talk = Talk::new(1448);
    talk.tcp(false, &call(1, 4, 1, 0));
    talk.tcp(true, &reply(1, 0, 0));
    let timeline = read(&ETHERNET.pcap(&talk.packets, false));
    assert_eq!((timeline.captures[0].v4_calls, timeline.captures[0].stray_replies), (1, 0));
    assert!(diagnose(&timeline).findings[0].advice[0].text.contains("/proc/self/mountstats"));
    assert_eq!(figures(&timeline).nfs.writes, None);
}

#[test]
fn a_long_capture_keeps_its_totals_and_its_longest_wait_in_bounded_lists() {
    let mut talk = Talk::new(1448);
    for xid in 0..10_000 {
        talk.tcp(false, &call(xid, 3, [WRITE, COMMIT][xid as usize % 2], 4));
        talk.ms += if xid == 11 { 9000 } else { 150 };
        talk.tcp(true, &reply(xid, 0, 4));
    }
    let timeline = read(&ETHERNET.pcap(&talk.packets, false));
    let capture = &timeline.captures[0];
    assert!(capture.progress.len().max(capture.commits.len()).max(capture.pauses.len()) <= 4096);
    assert_eq!(capture.progress.last().map(|point| point.1), Some(Bytes(20_000)));
    assert_eq!(capture.procedure("COMMIT").replies, 5000);
    assert!(capture.commits.iter().any(|commit| commit.length() == Duration::from_secs(9)));
    assert!(says(&timeline, "only the longest"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn segments_may_be_split_repeated_and_reordered(
        segment in prop_oneof![20_usize..60, 60_usize..9000],
        fragment in 9_usize..5000,
        mishaps in prop::collection::vec(any::<(prop::sample::Index, bool)>(), 0..40),
    ) {
        let mut talk = Talk::new(segment);
        talk.connect();
        let mut packets = stop_and_go(talk, |talk, is_reply, message| {
            talk.stream(is_reply, &record(message, fragment));
        });
        for (at, is_repeat) in mishaps {
            let at = 2 + at.index(packets.len() - 3);
            if is_repeat {
                packets.insert((at + 5).min(packets.len()), packets[at].clone());
            } else if packets[at].is_reply == packets[at + 1].is_reply {
                packets.swap(at, at + 1);
            }
        }
        prop_assert_eq!(gist(capture(&packets)), gist(capture(&usual())));
    }
}
