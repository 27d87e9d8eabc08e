//! Packet captures, against what nfstrace made of them.

use std::collections::BTreeMap;

use unstall_diagnose::{Cause, diagnose, figures};

use crate::{corpus, read};

/// Replies and the longest wait in seconds, by server and procedure.
type Table = BTreeMap<(String, String), (u64, f64)>;

fn reference(text: &str) -> Table {
    let (mut table, mut server) = (Table::new(), "");
    for line in text.lines() {
        let after = |label| line.split_once(label)?.1.split_whitespace().next();
        if let Some(socket) = after("--> ") {
            server = socket.trim_end_matches(":2049");
        } else if let Some(count) = after("Count:").filter(|count| *count != "0") {
            let name = line.split(' ').next().unwrap();
            let row = table.entry((server.into(), name.into())).or_default();
            row.0 += count.parse::<u64>().unwrap();
            row.1 = row.1.max(after("Max:").unwrap().parse().unwrap());
        }
    }
    table
}

#[test]
#[ignore = "needs the corpus"]
fn counts_and_waits_agree_with_the_references_and_none_is_a_stall() {
    let corpus = corpus();
    for name in [
        "2sessions-tcp-wsize32k-tcp-wsize512k",
        "eth-ipv4-tcp-nfsv3",
        "eth-ipv4-udp-nfsv3-dup-retransm",
        "eth-ipv6-tcp-nfsv3",
    ] {
        let path = |ending| corpus.join(format!("pcap/nfstrace-{name}.{ending}"));
        let timeline = read(path("pcap.bz2"));
        let mut expected = reference(&std::fs::read_to_string(path("expected.ref")).unwrap());
        let rows = |name| expected.iter().filter(move |(key, _)| key.1 == name).map(|it| *it.1);
        let nfs = figures(&timeline).nfs;
        let counts = ["WRITE", "COMMIT"].map(|name| Some(rows(name).map(|row| row.0).sum()));
        assert_eq!([nfs.writes, nfs.commits], counts, "{name}");
        let ms = |seconds: f64| (seconds * 1000.0).round() as u64;
        let longest = rows("COMMIT").map(|row| ms(row.1)).max();
        assert_eq!(nfs.commit_max.map(|it| ms(it.as_secs_f64())), longest, "{name}");
        for capture in &timeline.captures {
            for (procedure, found) in &capture.procedures {
                let key = (capture.server.to_string(), procedure.to_string());
                let (replies, longest) = expected.remove(&key).unwrap();
                assert_eq!(found.replies, replies, "{name} {key:?}");
                let error = (found.wait_max.as_secs_f64() - longest).abs();
                assert!(error <= 0.0005, "{name} {key:?}: {found:?}, not {longest}");
            }
        }
        assert!(expected.is_empty(), "{name}: {expected:?}");
        assert!(diagnose(&timeline).findings.iter().all(|f| f.cause == Cause::None), "{name}");
    }
}
