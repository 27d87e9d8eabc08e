//! NFS in `watch --json`. Counts cover the tick, and times are means.

use serde_json::{Value, json};
use unstall_timeline::{NfsCalls, NfsMount, NfsServer};

use super::json::seconds;

pub fn mount(mount: &NfsMount) -> Value {
    let kind = |(name, calls): (&'static str, NfsCalls)| {
        let calls = json!({
            "calls": calls.count,
            "retransmitted_calls": calls.retransmissions,
            "transferred_bytes": calls.bytes,
            "queue_s": calls.mean_wait().map(seconds),
            "round_trip_s": calls.mean_round_trip().map(seconds),
            "total_s": calls.mean_total().map(seconds),
        });
        (name, calls)
    };
    let traffic = [("sent_calls", json!(mount.sent)), ("answered_calls", json!(mount.answered))];
    mount.kinds().map(kind).chain(traffic).collect()
}

pub fn server(server: &NfsServer) -> Value {
    json!({
        "threads": server.threads,
        "read_bytes": server.read,
        "written_bytes": server.written,
        "write_calls": server.writes,
        "commit_calls": server.commits,
    })
}
