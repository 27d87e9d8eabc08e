//! Writes seeds/timed.unstall, a recording with slow syncs, the pressure of a cgroup and a flood:
//! `cargo run --example timed -- NEW_FILE`.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use unstall_recording::{Flood, Output, Recorder};
use unstall_timeline::Machine;
use unstall_timeline::annex::{CgroupWait, TimedSync, Timings};
use unstall_timeline::raw::Sample;

const WHOLE: &str = include_str!("../../crates/evidence/recording/tests/version-1-whole.json");
const SECOND: Duration = Duration::from_secs(1);

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("name the file to write")?);
    let (machine, mut sample): (Arc<Machine>, Sample) = serde_json::from_str(WHOLE)?;
    let recorder = Recorder::start(Output::open(&path, None)?, |error| panic!("{error}"))?;
    let (began, first) = (sample.uptime, sample.time);
    for seconds in 1..=6 {
        (sample.uptime, sample.time) = (sample.uptime + SECOND, sample.time + SECOND);
        let (file, device) = (Some("/db/wal".into()), Some("sda".into()));
        let (took, is_over) = (SECOND * seconds, seconds == 6);
        let sync =
            TimedSync { thread: 7, began, took, is_over, file, device, ..Default::default() };
        let unit = "pod:shop/db-0/main".into();
        let wait = CgroupWait { unit, interval: SECOND, some: SECOND, full: SECOND / 2 };
        recorder.push_timed(&machine, &sample, &Timings { syncs: vec![sync], cgroups: vec![wait] });
    }
    let (device, length) = ("sda".into(), SECOND * 6);
    recorder.push_flood(Flood { device, began: first, length, is_over: true, ..Flood::default() });
    assert_eq!(recorder.finish().lost, 0);
    Ok(())
}
