//! Writes a recording of a week of 1 s samples, to time `unstall explain` on.
//!
//! Of its eight disks, one always works and another takes a burst every hour.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use unstall_core::Bytes;
use unstall_recording::{Output, Recorder};
use unstall_timeline::raw::{Device, Queue, Sample};
use unstall_timeline::{DeviceInfo, Machine, Time};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: week FILE")?;
    let names = ('a'..='h').map(|letter| Arc::<str>::from(format!("sd{letter}")));
    let devices = names.clone().map(|name| DeviceInfo { name, ..DeviceInfo::default() }).collect();
    let machine = Arc::new(Machine { devices, ..Machine::default() });
    let devices = names.map(|name| Device { name, ..Device::default() }).collect();
    let mut sample = Sample { time: Time(1_700_000_000_000), devices, ..Sample::default() };
    let recorder =
        Recorder::start(Output::open(path.as_ref(), None)?, |error| eprintln!("{error}"))?;
    for second in 0..7 * 24 * 3600_u64 {
        let left = 40_u64.saturating_sub(second % 3600);
        sample.uptime += Duration::from_secs(1);
        sample.time = sample.time + Duration::from_secs(1);
        sample.host.dirty = Some(Bytes::mib(left * 80 + second % 7));
        sample.host.writeback = Some(Bytes::mib(left.min(1) * 60));
        sample.host.blocked = Some(left.min(3) as u32);
        for (device, mib) in sample.devices.iter_mut().zip([1, left.min(1) * 80]) {
            device.written = Some(device.written.unwrap_or_default() + Bytes::mib(mib));
            let queue = device.queue.get_or_insert(Queue::default());
            queue.writes += mib * 4;
            queue.busy += Duration::from_millis(mib * 12);
        }
        recorder.push(&machine, &sample);
    }
    println!("{} samples", recorder.finish().written);
    Ok(())
}
