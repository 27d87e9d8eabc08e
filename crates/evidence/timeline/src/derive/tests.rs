use unstall_core::Rate;

use super::*;
use crate::{DeviceInfo, Fraction, MountInfo};

const SECOND: Duration = Duration::from_secs(1);

/// A machine whose counters move a second at a time.
struct Rig {
    deriver: Deriver,
    sample: Sample,
}

impl Rig {
    /// Each device with its members. Those that are nobody's member are mounted.
    fn new(devices: &[(&str, &[&str])]) -> Self {
        let info = |&(name, members): &(&str, &[&str])| DeviceInfo {
            name: name.into(),
            members: members.iter().map(|&name| name.into()).collect(),
            mounts: match devices.iter().any(|(_, members)| members.contains(&name)) {
                true => vec![],
                false => vec![MountInfo::default()],
            },
            ..Default::default()
        };
        let counters = |&(name, _): &(&str, _)| raw::Device {
            name: name.into(),
            written: Some(Bytes::ZERO),
            queue: Some(raw::Queue::default()),
            ..Default::default()
        };
        let sample =
            Sample { devices: devices.iter().map(counters).collect(), ..Default::default() };
        let mut rig = Self { deriver: Deriver::default(), sample };
        let machine = Machine { devices: devices.iter().map(info).collect(), ..Default::default() };
        rig.deriver.describe(&machine);
        rig.tick(0);
        rig
    }

    fn work(&mut self, device: usize, written: Bytes, requests: u64, busy: f32) -> &mut Self {
        let device = &mut self.sample.devices[device];
        device.written = Some(device.written.unwrap() + written);
        let queue = device.queue.as_mut().unwrap();
        queue.writes += requests;
        queue.write_time += SECOND.mul_f32(busy);
        queue.busy += SECOND.mul_f32(busy);
        queue.weighted += SECOND.mul_f32(busy);
        self
    }

    fn send(&mut self, device: &str, mib: u64) -> &mut Self {
        let (dirtied, device) = (Bytes::mib(mib), Some(device.into()));
        self.sample.writers.push(raw::Writer { dirtied, device, ..Default::default() });
        self
    }

    fn tick(&mut self, dirty_mib: u64) -> Tick {
        self.sample.uptime += SECOND;
        self.sample.host.dirty = Some(Bytes::mib(dirty_mib));
        let tick = self.deriver.push(self.sample.clone());
        self.sample.writers.clear();
        tick
    }
}

fn backlogs(tick: &Tick) -> Vec<Option<u64>> {
    tick.devices.iter().map(|device| Some(device.backlog?.bytes.0 >> 20)).collect()
}

fn seconds(device: &DeviceTick) -> Option<f32> {
    device.backlog_time().map(|time| time.as_secs_f32().round())
}

#[test]
fn a_backlog_has_no_time_until_the_device_has_shown_its_speed() {
    let mut rig = Rig::new(&[("sda", &[])]);
    let tick = rig.send("sda", 400).tick(400);
    assert_eq!((backlogs(&tick), seconds(&tick.devices[0])), (vec![Some(400)], None));
    let device = &rig.work(0, Bytes::mib(40), 80, 1.0).tick(360).devices[0];
    assert_eq!((device.writing, seconds(device)), (Some(Rate::mib_per_s(40)), Some(9.0)));
    assert_eq!(device.write_latency, Some(Duration::from_micros(12_500)));
}

#[test]
fn a_counter_that_wraps_is_unknown_for_a_tick_and_leaves_the_speed_alone() {
    type Case = (fn(&mut raw::Device), fn(&DeviceTick) -> bool);
    let cases: [Case; 5] = [
        (|it| it.written = Some(Bytes::ZERO), |tick| tick.writing.is_some()),
        (|it| it.queue.as_mut().unwrap().writes = 0, |tick| tick.writes_per_s.is_some()),
        (|it| it.queue.as_mut().unwrap().busy = Duration::ZERO, |tick| tick.busy.is_some()),
        (|it| it.queue.as_mut().unwrap().weighted = Duration::ZERO, |tick| tick.queue.is_some()),
        (
            |it| it.queue.as_mut().unwrap().write_time = Duration::ZERO,
            |tick| tick.write_latency.is_some(),
        ),
    ];
    for (case, (wrap, is_known)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new(&[("sda", &[])]);
        for second in 0..6 {
            if second == 3 {
                wrap(&mut rig.sample.devices[0]);
            }
            let device = &rig.work(0, Bytes::mib(40), 80, 1.0).tick(400).devices[0];
            assert_eq!(is_known(device), second != 3, "case {case}, second {second}");
            assert_eq!((device.speed.unwrap().0 + 1024) >> 20, 40, "case {case}");
        }
    }
}

#[test]
fn commits_and_idle_time_do_not_make_a_device_look_slow() {
    let mut rig = Rig::new(&[("sda", &[])]);
    rig.work(0, Bytes::mib(20), 40, 0.5).tick(0);
    rig.work(0, Bytes::mib(8), 2000, 1.0).tick(0);
    let speed = rig.tick(0).devices[0].speed.unwrap();
    assert_eq!((speed.0 + 1024) >> 20, 40);
}

#[test]
fn a_waiting_backlog_stays_with_its_device_while_another_writes() {
    let mut rig = Rig::new(&[("sda", &[]), ("sdb", &[])]);
    rig.send("sda", 300).send("sdb", 100).tick(400);
    let tick = rig.work(1, Bytes::mib(40), 80, 1.0).tick(360);
    assert_eq!(backlogs(&tick), [Some(300), Some(60)]);
    assert_eq!(backlogs(&rig.tick(180)), [Some(150), Some(30)], "half was deleted");
}

#[test]
fn an_unclaimed_backlog_is_nobodys_until_a_device_flushes_and_a_mirror_counts_once() {
    let mut rig = Rig::new(&[("md0", &["sda", "sdb"]), ("sda", &[]), ("sdb", &[])]);
    assert_eq!(backlogs(&rig.tick(800)), [Some(0), None, None]);
    let data = Bytes::mib(80);
    let tick =
        rig.work(0, data, 160, 0.0).work(1, data, 160, 1.0).work(2, data, 160, 0.9).tick(720);
    assert_eq!(backlogs(&tick), [Some(720), None, None]);
    assert_eq!((tick.devices[0].busy, seconds(&tick.devices[0])), (Some(Fraction(1.0)), Some(9.0)));
}

#[test]
fn an_older_backlog_is_not_charged_to_a_device_that_works_off_its_own() {
    let mut rig = Rig::new(&[("sda", &[]), ("sdb", &[])]);
    rig.tick(500);
    rig.send("sdb", 100).tick(600);
    let tick = rig.work(1, Bytes::mib(40), 80, 1.0).tick(560);
    assert_eq!(backlogs(&tick), [Some(0), Some(60)]);
}

#[test]
fn a_disk_with_a_boot_partition_takes_no_part_of_its_volumes_backlog() {
    let mut rig = Rig::new(&[("dm-0", &["sda"]), ("sda", &[])]);
    rig.deriver.members.clear();
    rig.tick(800);
    let tick = rig.work(0, Bytes::mib(80), 160, 1.0).work(1, Bytes::mib(80), 160, 1.0).tick(720);
    assert_eq!(backlogs(&tick), [Some(720), Some(0)]);
}

#[test]
fn a_level_backlog_belongs_to_the_device_that_an_unseen_writer_keeps_busy() {
    let mut rig = Rig::new(&[("sda", &[])]);
    rig.tick(500);
    assert_eq!(backlogs(&rig.work(0, Bytes::mib(40), 80, 1.0).tick(500)), [Some(500)]);
}

#[test]
fn the_kernels_own_count_wins() {
    let mut rig = Rig::new(&[("sda", &[]), ("sdb", &[])]);
    rig.sample.devices[0].backing =
        Some(raw::Backing { dirty: Bytes::mib(70), ..Default::default() });
    let tick = rig.send("sda", 100).send("sdb", 100).tick(100);
    assert_eq!(backlogs(&tick), [Some(70), Some(30)]);
    let exact: Vec<_> = tick.devices.iter().map(|d| d.backlog.unwrap().is_exact).collect();
    assert_eq!(exact, [true, false]);
}

#[test]
fn a_counter_or_a_clock_that_went_back_gives_no_rate() {
    let mut rig = Rig::new(&[("sda", &[])]);
    rig.work(0, Bytes::mib(40), 80, 1.0).tick(0);
    rig.sample.devices[0].written = Some(Bytes::mib(1));
    assert_eq!(rig.tick(0).devices[0].writing, None);
    rig.sample.uptime = Duration::ZERO;
    let tick = rig.work(0, Bytes::mib(40), 80, 1.0).tick(7);
    assert_eq!((tick.interval, tick.devices[0].writing), (Duration::ZERO, None));
    assert_eq!(tick.host.dirty, Some(Bytes::mib(7)));
}

#[test]
fn an_uptime_that_no_machine_reaches_gives_no_interval() {
    let mut rig = Rig::new(&[("sda", &[])]);
    rig.work(0, Bytes::mib(100), 100, 1.0);
    rig.sample.uptime = Duration::MAX - SECOND;
    let tick = rig.tick(0);
    assert_eq!((tick.interval, tick.devices[0].writing), (Duration::ZERO, None));
    rig.sample.uptime = SECOND;
    assert_eq!([rig.tick(0).interval, rig.tick(0).interval], [Duration::ZERO, SECOND]);
}
