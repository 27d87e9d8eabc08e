//! `backend-fsync`: backends had to sync files themselves.
//!
//! They do so only when the queue of sync requests is full, which happens while a long sync keeps
//! the checkpointer from emptying it. The counter runs from the last reset, so it does not say when.

use unstall_timeline::Timeline;

use super::server::Server;
use super::{cure, latest};
use crate::{Advice, Cause, Confidence, Evidence, Finding, Severity};

pub(crate) fn rule(timeline: &Timeline) -> Vec<Finding> {
    let reading =
        latest(timeline, |counters| Some((counters.backend_syncs?, counters.by_backends)));
    let Some((event, (syncs @ 1.., writes))) = reading else { return Vec::new() };
    let beside =
        writes.map(|writes| format!(" beside {writes} backend writes")).unwrap_or_default();
    let text = format!(
        "{syncs} backend fsyncs{beside} since the statistics were reset. Any at all means that \
        the queue of sync requests was full, and that a query waited for the disk."
    );
    let server = Server { timeline };
    let cure = match server.service() {
        Some(service) => format!(
            "{service} gives you no shell. Slow syncs may be the volume's quota: \
            compare its charts of IOPS and throughput with that."
        ),
        None => cure::tune(server),
    };
    let confirm = "Set log_checkpoints = on, and explain the log after the next stall.";
    let mut advice = vec![
        Advice { label: "For good", text: cure },
        Advice { label: "To confirm", text: confirm.into() },
    ];
    if server.is_at_least((9, 1)) == Some(false) {
        let text = "Upgrade: since 9.1 a full queue is first cleared of duplicates.".into();
        advice.insert(0, Advice { label: "For good", text });
    }
    vec![Finding {
        id: "backend-fsync",
        severity: Severity::Warning,
        cause: Cause::WriteBack,
        confidence: if server.service().is_some() { Confidence::Low } else { Confidence::Medium },
        summary: format!("PostgreSQL backends had to do {syncs} of the checkpointer's fsyncs"),
        evidence: vec![Evidence { text, origin: Some(event.origin) }],
        advice,
        spans: Vec::new(),
        device: None,
    }]
}
