//! What both forms of the status work out from guard's answer. Pure.

use std::time::Duration;

use unstall_guard::status::{DeviceStatus, Status};
use unstall_timeline::Time;

/// `None` while guard is starting.
pub fn sampled(status: &Status) -> Option<Time> {
    (status.sampled_ms != 0).then_some(Time(status.sampled_ms))
}

/// The backlog as time of the device's work.
pub fn backlog_time(device: &DeviceStatus) -> Option<Duration> {
    match device.backlog? {
        bytes if bytes.0 == 0 => Some(Duration::ZERO),
        bytes => Some(device.speed.filter(|speed| speed.0 > 0)?.time_for(bytes)),
    }
}
