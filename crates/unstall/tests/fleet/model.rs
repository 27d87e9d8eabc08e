//! Modelled hosts, as node_exporter would show them to a scrape every 15 s.

use serde_json::{Value, json};

pub const START: i64 = 1_700_000_000;
pub const END: i64 = START + 1800;
/// When trouble begins.
pub const ONSET: i64 = START + 600;
pub const SCRAPE: i64 = 15;
const MIB: f64 = 1_048_576.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// For this many seconds.
    Stalled(i64),
    Reading,
    Healthy,
}

/// The name, labels and value of every series at `time`.
pub fn scrape(load: Load, time: i64) -> Vec<(&'static str, Value, f64)> {
    let length = if let Load::Stalled(length) = load { length } else { 300 };
    let is_on = time > ONSET && time <= ONSET + length;
    let pick = |calm: f64, stalled, reading| match load {
        Load::Stalled(_) => stalled,
        Load::Reading => reading,
        Load::Healthy => calm,
    };
    let level = |calm, stalled, reading| if is_on { pick(calm, stalled, reading) } else { calm };
    let counter = |calm: f64, stalled, reading| {
        let troubled = (time - ONSET).clamp(0, length) as f64;
        calm * (time - START) as f64 + (pick(calm, stalled, reading) - calm) * troubled
    };
    let (none, disk, mode) = (|| json!({}), || json!({"device": "sdb"}), |m| json!({"mode": m}));
    vec![
        ("node_memory_Dirty_bytes", none(), level(2.0, 3000.0, 2.0) * MIB),
        ("node_memory_Writeback_bytes", none(), level(0.0, 200.0, 0.0) * MIB),
        ("node_memory_MemAvailable_bytes", none(), 16384.0 * MIB),
        ("node_procs_blocked", none(), level(0.0, 6.0, 6.0)),
        ("node_vmstat_pgpgin", none(), counter(0.0, 0.0, 90.0) * 1024.0),
        ("node_vmstat_pgpgout", none(), counter(1.0, 40.0, 1.0) * 1024.0),
        ("node_vmstat_pswpin", none(), 0.0),
        ("node_vmstat_pswpout", none(), 0.0),
        ("node_cpu_seconds_total", mode("user"), counter(0.25, 0.25, 0.25)),
        ("node_cpu_seconds_total", mode("idle"), counter(0.75, 0.25, 0.25)),
        ("node_cpu_seconds_total", mode("iowait"), counter(0.0, 0.5, 0.5)),
        ("node_disk_read_bytes_total", disk(), counter(0.0, 0.0, 90.0) * MIB),
        ("node_disk_written_bytes_total", disk(), counter(1.0, 40.0, 1.0) * MIB),
        ("node_disk_reads_completed_total", disk(), counter(0.0, 0.0, 900.0)),
        ("node_disk_read_time_seconds_total", disk(), counter(0.0, 0.0, 6.0)),
        ("node_disk_writes_completed_total", disk(), counter(20.0, 80.0, 20.0)),
        ("node_disk_write_time_seconds_total", disk(), counter(0.03, 30.0, 0.1)),
        ("node_disk_io_now", disk(), level(0.0, 30.0, 6.0)),
        ("node_disk_io_time_seconds_total", disk(), counter(0.03, 1.0, 1.0)),
        ("node_disk_io_time_weighted_seconds_total", disk(), counter(0.03, 30.0, 6.1)),
    ]
}
