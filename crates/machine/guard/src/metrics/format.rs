//! Prometheus's text format, version 0.0.4. Pure.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use unstall_core::Bytes;
use unstall_flood::{WAIT_BOUNDS, Waits};

use super::{DeviceMetrics, Snapshot};

pub(super) const DEVICES_MAX: usize = 256;
/// In characters. The kernel's own names have at most 31.
const LABEL_MAX: usize = 64;

/// A metric's name after `unstall_`, its help, and its value.
type Family = (&'static str, &'static str, fn(&DeviceMetrics) -> Option<f64>);

const FAMILIES: [Family; 15] = [
    ("backlog_bytes", "What the device has yet to write.", |d| d.backlog.map(number)),
    ("backlog_seconds", "The backlog as time of the device's work.", backlog_seconds),
    ("speed_bytes_per_second", "The learned write speed.", |d| d.speed.map(|r| r.0 as f64)),
    ("limit_bytes", "The device's share of the host's dirty limit.", |d| d.limit.map(number)),
    ("cap_bytes", "The cap that guard has set on the backlog.", |d| d.cap.map(number)),
    ("queue_shortened", "1 while guard has the queue short.", |d| Some(d.is_queue_short.into())),
    ("stalled", "1 while tasks wait for the backlog.", |d| Some(d.is_stalled.into())),
    ("stalls_total", "Stalls that have ended.", |d| Some(d.stalls as f64)),
    ("stall_seconds_total", "The length of those stalls.", |d| Some(d.stalled.as_secs_f64())),
    ("pacing", "1 while a flood is being paced.", |d| Some(d.is_pacing.into())),
    ("floods_total", "Floods that have begun.", |d| Some(d.pacing.floods as f64)),
    ("paced_bytes_total", "What went through the window.", |d| Some(number(d.pacing.paced))),
    ("held_seconds_total", "How long floods were held.", |d| Some(d.pacing.held.as_secs_f64())),
    ("read_flood", "1 while a read flood is going on.", |d| Some(d.is_read_flooded.into())),
    ("read_floods_total", "Read floods that have begun.", |d| Some(d.read_floods as f64)),
];

const WAITS: &str = "unstall_neighbour_wait_seconds";
const WAITS_HELP: &str = "The length of each window that a neighbour's request was found behind.";

fn number(bytes: Bytes) -> f64 {
    bytes.0 as f64
}

fn backlog_seconds(device: &DeviceMetrics) -> Option<f64> {
    match device.backlog? {
        Bytes::ZERO => Some(0.0),
        bytes => Some(device.speed.filter(|speed| speed.0 > 0)?.time_for(bytes).as_secs_f64()),
    }
}

/// The whole page for a snapshot that was published at `time`.
pub(super) fn render(snapshot: &Snapshot, time: SystemTime) -> String {
    // node_exporter reports an error for a series that appears twice.
    let mut seen = HashSet::new();
    let devices: Vec<_> = (snapshot.devices.iter())
        .map(|device| (format!("{{device=\"{}\"}}", label(&device.name)), device))
        .filter(|(labels, _)| seen.insert(labels.clone()))
        .take(DEVICES_MAX)
        .collect();

    let mut page = String::new();
    for (name, help, value) in [
        (
            "last_sample_timestamp_seconds",
            "When guard last looked at the host.",
            time.duration_since(UNIX_EPOCH).ok().map(|age| age.as_secs() as f64),
        ),
        ("host_limit_bytes", "The host's dirty limit.", snapshot.host_limit.map(number)),
        (
            "devices_omitted",
            "Devices left out to bound the number of series.",
            Some((snapshot.devices.len() - devices.len()) as f64),
        ),
    ] {
        page += &family(name, help, value.map(|value| ("", value)));
    }
    for (name, help, value) in FAMILIES {
        let samples = devices.iter().filter_map(|(labels, d)| Some((labels.as_str(), value(d)?)));
        page += &family(name, help, samples);
    }
    if !devices.is_empty() {
        page += &format!("# HELP {WAITS} {WAITS_HELP}\n# TYPE {WAITS} histogram\n");
        page.extend(devices.iter().map(|(_, d)| histogram(&label(&d.name), &d.pacing.waits)));
    }
    page
}

/// One device's series. Prometheus's buckets each include those before.
fn histogram(device: &str, waits: &Waits) -> String {
    let bounds = WAIT_BOUNDS.iter().map(|bound| bound.as_secs_f64().to_string());
    let (mut lines, mut count) = (String::new(), 0);
    for (bound, within) in bounds.chain(["+Inf".into()]).zip(waits.buckets) {
        count += within;
        lines += &format!("{WAITS}_bucket{{device=\"{device}\",le=\"{bound}\"}} {count}\n");
    }
    lines += &format!("{WAITS}_sum{{device=\"{device}\"}} {}\n", waits.total.as_secs_f64());
    lines + &format!("{WAITS}_count{{device=\"{device}\"}} {count}\n")
}

fn family<'a>(name: &str, help: &str, samples: impl IntoIterator<Item = (&'a str, f64)>) -> String {
    let line = |(labels, value)| format!("unstall_{name}{labels} {value}\n");
    let lines: String = samples.into_iter().map(line).collect();
    if lines.is_empty() {
        return lines;
    }
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP unstall_{name} {help}\n# TYPE unstall_{name} {kind}\n{lines}")
}

fn label(name: &str) -> String {
    let mut label = String::new();
    for character in name.chars().take(LABEL_MAX) {
        match character {
            '\\' | '"' => label.extend(['\\', character]),
            '\n' => label.push_str("\\n"),
            // The format has no escape for these, and the page is also read in terminals.
            _ if character.is_control() => label.push(char::REPLACEMENT_CHARACTER),
            _ => label.push(character),
        }
    }
    label
}
