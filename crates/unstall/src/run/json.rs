//! The report that `run --report` writes.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use unstall_host::{Root, memory};
use unstall_pace::internal::{Answer, FileSystem, Outcome};
use unstall_pace::{DeviceReport, Failure};

use super::summary::Times;

#[derive(Serialize)]
struct Json {
    schema: u32,
    command_s: f64,
    drain_s: f64,
    /// Of unstall alone, as is the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resident_bytes_max: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_bytes: Option<u64>,
    devices: Vec<DeviceJson>,
    file_systems: Vec<FileSystemJson>,
    failures: Vec<FailureJson>,
}

#[derive(Serialize)]
struct DeviceJson {
    name: String,
    written_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes_per_s: Option<u64>,
    backlog_bytes_max: u64,
    window_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
struct FileSystemJson {
    path: String,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    required: bool,
}

#[derive(Serialize)]
struct FailureJson {
    path: String,
    error: String,
}

pub fn write(mut file: File, outcome: &Outcome, times: Times) -> io::Result<()> {
    let report = &outcome.report;
    let device = |device: &DeviceReport| DeviceJson {
        name: device.name.clone(),
        written_bytes: device.written.0,
        bytes_per_s: device.speed.map(|speed| speed.0),
        backlog_bytes_max: device.backlog_max.0,
        window_bytes: device.window.0,
        note: device.unpaced.as_ref().map(ToString::to_string),
    };
    let failure = |failure: &Failure| FailureJson {
        path: failure.path.to_string_lossy().into_owned(),
        error: failure.error.to_string(),
    };
    let failures = report.failures.iter().map(failure);
    let failures = failures.chain(outcome.not_synced().map(|it| failure(&it)));
    let file_system = |it: &FileSystem| {
        let (state, reason) = match it.answer {
            Answer::Synced => ("synced", None),
            Answer::Failed => ("failed", None),
            Answer::NotSynced(obstacle) => ("not_synced", Some(obstacle.to_string())),
        };
        let path = it.path.to_string_lossy().into_owned();
        FileSystemJson { path, state, reason, required: it.is_owed }
    };
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let json = Json {
        schema: 1,
        command_s: times.command.as_secs_f64(),
        drain_s: times.drain.as_secs_f64(),
        cpu_s: cpu.ok().map(|cpu| cpu.as_secs_f64()),
        resident_bytes_max: memory::own_resident_max(&Root::live()).map(|bytes| bytes.0),
        unseen_bytes: report.unseen.map(|bytes| bytes.0),
        total_bytes: outcome.total.map(|bytes| bytes.0),
        file_systems: outcome.file_systems.iter().map(file_system).collect(),
        devices: report.devices.iter().map(device).collect(),
        failures: failures.collect(),
    };
    file.write_all(crate::output::json_text(&json)?.as_bytes())
}
