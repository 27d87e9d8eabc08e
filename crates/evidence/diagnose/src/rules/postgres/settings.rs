//! `postgres-*`: how a server is set. Like the kernel's settings, these have no part in the verdict.

use unstall_timeline::Timeline;

use super::changes::{self, Proposal};
use super::server::Server;
use crate::phrases::place;
use crate::{Cause, Confidence, Finding, Severity};

pub(crate) fn find(timeline: &Timeline) -> Vec<Finding> {
    use Severity::{Info, Warning};
    let server = Server { timeline };
    let evictions = changes::evictions(server);
    // With evictions, their finding has the size.
    let is_odd: fn(f64) -> bool = match evictions {
        Some(_) => |part| part > 0.5,
        None => |part| !(1.0 / 32.0..=0.5).contains(&part),
    };
    let all = [
        ("postgres-durability", Warning, "is set to risk its data", changes::durability(server)),
        ("postgres-backend-writes", Warning, "leaves much of its writing to backends", evictions),
        (
            "postgres-wal-size",
            Warning,
            "writes more WAL than max_wal_size allows between timed checkpoints",
            changes::wal_size(server),
        ),
        (
            "postgres-flush-off",
            Warning,
            "lets its writes pile up in the kernel",
            changes::early_flushes(server),
        ),
        (
            "postgres-completion-target",
            Warning,
            "hurries its checkpoints",
            changes::completion_target(server),
        ),
        (
            "postgres-shared-buffers",
            Info,
            "has an unusual part of the memory for its buffers",
            changes::shared_buffers(server, is_odd),
        ),
        (
            "postgres-log-checkpoints",
            Info,
            "does not log its checkpoints",
            changes::log_checkpoints(server),
        ),
    ];
    let found = all.into_iter().filter_map(|(id, severity, what, proposal)| {
        let Proposal { changes, evidence } = proposal?;
        Some(Finding { evidence, advice: server.advise(&changes), ..risk(id, severity, what) })
    });
    found.chain(shared_disk(server)).collect()
}

fn risk(id: &'static str, severity: Severity, what: &str) -> Finding {
    Finding::stating(id, (severity, Cause::None, Confidence::High), format!("PostgreSQL {what}"))
}

fn shared_disk(server: Server) -> Option<Finding> {
    let info = server.info().filter(|_| !server.is_remote())?;
    let device = info.data_device.as_deref().filter(|_| info.data_device == info.wal_device)?;
    let what = format!("keeps its WAL and its data on {}", place(server.timeline, device));
    let folder = if server.is_at_least((10, 0)) == Some(false) { "pg_xlog" } else { "pg_wal" };
    let advice = format!(
        "If commits stall in checkpoints: stop the server, move {folder} to a disk of its own, \
        and leave a symbolic link in its place."
    );
    let finding = risk("postgres-wal-on-data-disk", Severity::Info, &what)
        .citing(None, "Each commit then waits in the same queue as a checkpoint's writes.".into());
    Some(finding.about(Some(device)).advising("Consider", advice))
}
