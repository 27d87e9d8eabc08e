//! Prometheus's text format, version 0.0.4. Pure.

use std::collections::HashSet;
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use unstall_core::Bytes;
use unstall_flood::WAIT_BOUNDS;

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

const WAITS: &str = "neighbour_wait_seconds";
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
pub(super) fn render(snapshot: &Snapshot, time: SystemTime) -> Result<String, fmt::Error> {
    let (mut registry, mut page) = (Registry::with_prefix("unstall"), String::new());
    registry.register_collector(Box::new(Page { snapshot: snapshot.clone(), time }));
    prometheus_text::encode(&mut page, &registry)?;
    Ok(page)
}

#[derive(Debug)]
struct Page {
    snapshot: Snapshot,
    time: SystemTime,
}

impl Collector for Page {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let Self { snapshot, time } = self;
        // node_exporter reports an error for a series that appears twice.
        let mut seen = HashSet::new();
        let devices: Vec<_> = (snapshot.devices.iter())
            .map(|device| ([("device", label(&device.name))], device))
            .filter(|(labels, _)| seen.insert(labels.clone()))
            .take(DEVICES_MAX)
            .collect();

        for (name, help, value) in [
            (
                "last_sample_timestamp_seconds",
                "When guard last looked at the host.",
                time.duration_since(UNIX_EPOCH).ok().map(|age| age.as_secs()),
            ),
            ("host_limit_bytes", "The host's dirty limit.", snapshot.host_limit.map(|it| it.0)),
            (
                "devices_omitted",
                "Devices left out to bound the number of series.",
                Some((snapshot.devices.len() - devices.len()) as u64),
            ),
        ] {
            if let Some(value) = value {
                page.encode_descriptor(name, help, None, MetricType::Gauge)?
                    .encode_gauge(&value)?;
            }
        }
        for (name, help, value) in FAMILIES {
            let samples = || devices.iter().filter_map(|(labels, d)| Some((labels, value(d)?)));
            if samples().next().is_none() {
                continue;
            }
            // The encoder ends a counter's name with `_total` itself.
            let (name, kind) = match name.strip_suffix("_total") {
                Some(stem) => (stem, MetricType::Counter),
                None => (name, MetricType::Gauge),
            };
            let mut family = page.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in samples() {
                sample(family.encode_family(labels)?, kind, value)?;
            }
        }
        if devices.is_empty() {
            return Ok(());
        }
        let mut family = page.encode_descriptor(WAITS, WAITS_HELP, None, MetricType::Histogram)?;
        for (labels, device) in &devices {
            let waits = &device.pacing.waits;
            let bounds = WAIT_BOUNDS.iter().map(|bound| bound.as_secs_f64());
            let buckets: Vec<_> = bounds.zip(waits.buckets).collect();
            let (sum, count) = (waits.total.as_secs_f64(), waits.count());
            family
                .encode_family(labels)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}

/// A whole number is written without `.0`, for scripts that look for `} 1`.
fn sample(mut series: MetricEncoder, kind: MetricType, value: f64) -> fmt::Result {
    let whole = Some(value as u64).filter(|whole| *whole as f64 == value);
    match (kind, whole) {
        (MetricType::Counter, Some(n)) => series.encode_counter::<NoLabelSet, _, u64>(&n, None),
        (MetricType::Counter, None) => series.encode_counter::<NoLabelSet, _, u64>(&value, None),
        (_, Some(n)) => series.encode_gauge(&n),
        (_, None) => series.encode_gauge(&value),
    }
}

/// The format can escape no control character but a newline, and the page is also read in terminals.
fn label(name: &str) -> String {
    let shown =
        |it: char| if it.is_control() && it != '\n' { char::REPLACEMENT_CHARACTER } else { it };
    name.chars().take(LABEL_MAX).map(shown).collect()
}
