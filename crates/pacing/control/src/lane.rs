//! What is known of a disk in one direction. Flash can read ten times as fast as it writes.

use std::time::Duration;

use unstall_core::{Bytes, Rate, Speed, WindowGoal, WindowLaw};

use crate::Settings;
use crate::tunables::{SYNCED_STRETCH, WINDOW_CEILING_SHARE};

/// What a window was, for the law that learns from it.
#[derive(Clone, Copy, Debug)]
pub enum Trial {
    /// The device is what limits the job.
    Pressed,
    /// The device keeps up with the job.
    AtEase,
    /// A sync of the file system.
    Synced,
}

#[derive(Debug)]
pub struct Lane {
    settings: Settings,
    pub speed: Speed,
    law: WindowLaw,
}

impl Lane {
    pub fn new(settings: Settings) -> Self {
        let goal = match (settings.latency, settings.share) {
            (Some(time), _) => WindowGoal::Latency(time),
            (None, Some(_)) => WindowGoal::Sharing,
            (None, None) => WindowGoal::Throughput,
        };
        Self { settings, speed: Speed::default(), law: WindowLaw::new(goal) }
    }

    pub fn window(&self) -> Bytes {
        let size = self.law.size().min(self.settings.ceiling.scale(WINDOW_CEILING_SHARE));
        self.settings.rate.map_or(size, |rate| size.min(self.window_max(rate)))
    }

    pub fn window_max(&self, speed: Rate) -> Bytes {
        self.law.size_max(speed)
    }

    /// Zero while no speed is known.
    pub fn time_for(&self, bytes: Bytes) -> Duration {
        self.speed.get().map_or(Duration::ZERO, |speed| speed.time_for(bytes))
    }

    /// Tells the window law that a window of `bytes` took `time`.
    pub fn try_size(&mut self, bytes: Bytes, time: Duration, trial: Trial) {
        let Some(speed) = self.speed.get() else { return };
        match trial {
            Trial::Pressed => self.law.record(bytes, time, speed),
            Trial::AtEase => self.law.record_at_ease(bytes, time, speed),
            Trial::Synced => {
                self.law.record(bytes, time, Rate(speed.0.saturating_mul(SYNCED_STRETCH)));
            }
        }
    }
}
