//! Progress on the terminal's last row, which is fenced off so that the command cannot run into it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcgetwinsize};
use unstall_core::Bytes;
use unstall_pace::{DeviceReport, Monitor};
use unstall_supervise::Progress;
use unstall_text::{clip, duration, printable};

use crate::terminal::can_draw;

/// A job shorter than this never gets the line.
const DELAY: Duration = Duration::from_millis(700);
const REDRAW_MIN: Duration = Duration::from_millis(200);
const SAVE: &str = "\x1b7";
const RESTORE: &str = "\x1b8";

pub struct StatusLine {
    monitor: Option<Monitor>,
    next_at: Instant,
    is_draining: bool,
    /// The terminal's height when the row was fenced off.
    fenced: Option<u16>,
}

impl StatusLine {
    /// Draws nothing without a `monitor`.
    pub fn new(monitor: Option<Monitor>) -> Self {
        let monitor = monitor.filter(|_| can_draw());
        Self { monitor, next_at: Instant::now() + DELAY, is_draining: false, fenced: None }
    }

    pub fn draining(&mut self) {
        self.is_draining = true;
    }
}

impl Progress for StatusLine {
    fn is_enabled(&self) -> bool {
        self.monitor.is_some()
    }

    fn refresh(&mut self) {
        let Some(monitor) = self.monitor.as_ref().filter(|_| Instant::now() >= self.next_at) else {
            return;
        };
        self.next_at = Instant::now() + REDRAW_MIN;
        let (Some(text), Some((rows, columns))) =
            (text(&monitor.devices(), self.is_draining), room())
        else {
            return self.hide();
        };
        let mut out = String::new();
        if self.fenced.replace(rows) != Some(rows) {
            // Down and up again scrolls only if the cursor is on the last row, and keeps its column.
            out += &format!(
                "{SAVE}\x1b[r{RESTORE}\x1b[J\x1bD\x1b[A{SAVE}\x1b[1;{}r{RESTORE}",
                rows - 1
            );
        }
        let text = clip(&text, usize::from(columns) - 1);
        out += &format!("{SAVE}\x1b[{rows};1H\x1b[0m\x1b[2K{text}{RESTORE}");
        let _ = io::stderr().write_all(out.as_bytes());
    }

    fn hide(&mut self) {
        if let Some(rows) = self.fenced.take() {
            let out = format!("{SAVE}\x1b[r\x1b[{rows};1H\x1b[2K{RESTORE}");
            let _ = io::stderr().write_all(out.as_bytes());
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.hide();
    }
}

/// The terminal's rows and columns, unless it belongs to another job or to a full-screen program.
fn room() -> Option<(u16, u16)> {
    let terminal = io::stderr();
    let is_ours = tcgetpgrp(&terminal).ok()? == rustix::process::getpgrp();
    let is_line_based = tcgetattr(&terminal).ok()?.local_modes.contains(LocalModes::ICANON);
    let size = tcgetwinsize(&terminal).ok()?;
    (is_ours && is_line_based && size.ws_row > 3 && size.ws_col > 20)
        .then_some((size.ws_row, size.ws_col))
}

fn text(devices: &[DeviceReport], is_draining: bool) -> Option<String> {
    let part = |device: &DeviceReport| {
        let (name, speed, backlog) = (printable(&device.name), device.speed?, device.backlog);
        let state = match (is_draining, backlog) {
            (true, Bytes::ZERO) => "making it durable".to_owned(),
            (true, _) => format!("{backlog} to go ({})", duration(speed.time_for(backlog))),
            (false, _) => format!("backlog {backlog} ({})", duration(speed.time_for(backlog))),
        };
        Some(format!("{} on {name}, {speed}, {state}", device.written))
    };
    let parts: Vec<_> = devices.iter().filter_map(part).collect();
    (!parts.is_empty()).then(|| format!("unstall: {}", parts.join(" | ")))
}
