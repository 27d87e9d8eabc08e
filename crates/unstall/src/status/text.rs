//! Guard's status for a terminal. Pure.

use std::path::Path;
use std::time::Duration;

use unstall_guard::status::{DeviceStatus, Mode, Status};
use unstall_settings::STATE_DIR;
use unstall_text::Align::{Left, Right};
use unstall_text::{Clock, Table, duration, printable, shell_words};
use unstall_timeline::Time;

use super::{backlog_time, sampled};
use crate::floods::{self, Row, UNKNOWN};

const FLOODS_MAX: usize = 10;
/// Guard samples every second, so figures this old mean that something holds it up.
const STALE: Duration = Duration::from_secs(10);

pub fn running(status: &Status, floods: &[Row], now: Time, clock: Clock) -> String {
    let since = clock.date_time(status.started_ms);
    let mut text = format!("guard is running as process {}, since {since}.\n", status.pid);
    let Some(sampled) = sampled(status) else {
        return text + "It is starting, and has not looked at the devices yet.\n";
    };
    let age = now.since(sampled);
    if age >= STALE {
        text +=
            &format!("It last looked at the devices {} ago, and may be stuck.\n", duration(age));
    }
    text += "\n";
    text += &devices(&status.devices);
    if floods.is_empty() {
        return text + "\nNo flood has been paced since it started.\n";
    }
    text + "\nRecent floods:\n" + &floods::table(floods, FLOODS_MAX, "--json", clock)
}

pub fn not_running(state_dir: &Path, floods: &[Row], clock: Clock) -> String {
    let command = match state_dir == Path::new(STATE_DIR) {
        true => "sudo systemctl enable --now unstall-guard   # or: sudo unstall guard".into(),
        false => format!("sudo unstall guard --state-dir {}", shell_words([state_dir])),
    };
    let mut text = format!("guard is not running. To start it:\n  {command}\n");
    if !floods.is_empty() {
        text += "\nThe last floods in its flight recording:\n";
        text += &floods::table(floods, FLOODS_MAX, "--json", clock);
    }
    text
}

/// The table, and each device's notes below it.
fn devices(devices: &[DeviceStatus]) -> String {
    if devices.is_empty() {
        return "It has no device to guard.\n".into();
    }
    let mut table = Table::new([
        ("device", Left),
        ("mode", Left),
        ("speed", Right),
        ("backlog", Right),
        ("as time", Right),
        ("floods", Right),
        ("mount", Left),
    ]);
    let mut notes = String::new();
    for device in devices {
        let name = printable(&device.name);
        notes.extend(device.notes.iter().map(|note| format!("{name}: {}\n", printable(note))));
        if let Some(flood) = &device.read_floods.latest {
            let (when, length) =
                (if flood.is_over { "earlier" } else { "now" }, duration(flood.length));
            notes += &format!("{name}: {when}, for {length}, {}\n", flood.description());
        }
        table.row([
            name,
            mode(device.mode).into(),
            device.speed.map_or(UNKNOWN.into(), |speed| speed.to_string()),
            device.backlog.map_or(UNKNOWN.into(), |bytes| bytes.to_string()),
            backlog_time(device).map_or(UNKNOWN.into(), duration),
            device.totals.floods.to_string(),
            device.mount.as_ref().map(printable).unwrap_or_default(),
        ]);
    }
    if notes.is_empty() { table.to_string() } else { format!("{table}\n{notes}") }
}

fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Watching => "watching",
        Mode::Pacing => "pacing",
        Mode::Backstop => "backstop",
        Mode::Off => "off",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_that_are_old_or_yet_to_come_are_called_so() {
        let at = |sampled_ms, now_ms| {
            running(
                &Status { sampled_ms, ..Status::default() },
                &[],
                Time(now_ms),
                Clock::default(),
            )
        };
        assert!(at(0, 1000).ends_with("has not looked at the devices yet.\n"));
        assert!(at(1000, 31_000).contains("30.0 s ago, and may be stuck"));
        assert!(!at(1000, 2000).contains("stuck") && !at(i64::MAX, 0).contains("stuck"));
    }

    #[test]
    fn the_command_that_starts_guard_suits_the_folder() {
        let text = |folder: &str| not_running(folder.as_ref(), &[], Clock::default());
        assert!(text(STATE_DIR).contains("systemctl enable --now unstall-guard"));
        assert!(text("/my state").ends_with("sudo unstall guard --state-dir '/my state'\n"));
    }
}
