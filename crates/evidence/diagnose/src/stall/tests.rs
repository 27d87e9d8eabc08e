use unstall_timeline::{Backlog, Fraction, Writer};

use super::*;

fn process(pid: u32) -> Process {
    Process { pid, ..Default::default() }
}

/// A 40 MiB/s disk at `second`. `waiting` is the device that process 9 waits for.
fn tick(second: i64, backlog_mib: u64, busy: f32, waiting: Option<&str>) -> Tick {
    let device = DeviceTick {
        name: "sdb".into(),
        writing: Some(Rate::mib_per_s((40.0 * busy) as u64)),
        busy: Some(Fraction(busy)),
        speed: Some(Rate::mib_per_s(40)),
        backlog: Some(Backlog { bytes: Bytes::mib(backlog_mib), is_exact: false }),
        ..Default::default()
    };
    let waiter = |on: &str| Waiter {
        process: process(9),
        wait: Wait::Sync,
        device: Some(on.into()),
        paused: None,
    };
    Tick {
        time: Time(second * 1000),
        interval: Duration::from_secs(1),
        devices: vec![device],
        waiters: waiting.map(waiter).into_iter().collect(),
        ..Default::default()
    }
}

fn written_by(pid: u32, mib: u64, tick: Tick) -> Tick {
    let (dirtied, device) = (Bytes::mib(mib), Some("sdb".into()));
    Tick { writers: vec![Writer { process: process(pid), dirtied, device, files: vec![] }], ..tick }
}

fn stalls(ticks: &[Tick]) -> Vec<Stall> {
    let mut detector = StallDetector::default();
    let over: Vec<_> = ticks.iter().flat_map(|tick| detector.push(tick)).collect();
    over.into_iter().chain(detector.open().iter().cloned()).collect()
}

#[test]
fn a_stall_names_the_writer_who_left_long_before_and_not_one_whose_data_is_gone() {
    let mut ticks = vec![
        written_by(1, 900, tick(1, 900, 0.0, None)),
        tick(2, 0, 0.0, None),
        written_by(2, 400, tick(3, 400, 0.0, None)),
    ];
    // The victim gets through once, in the middle.
    let waiting = |at| (at != 5).then_some("sdb");
    ticks.extend((1..=10).map(|at| tick(30 + at, 400 - 40 * at as u64, 1.0, waiting(at))));
    let [stall] = &stalls(&ticks)[..] else { panic!("{:?}", stalls(&ticks)) };
    assert_eq!((stall.start, stall.end), (Time(30_000), Time(39_000)));
    assert_eq!(stall.backlog_time_max(), Some(Duration::from_secs(9)));
    assert_eq!(stall.culprits.iter().map(|c| c.process.pid).collect::<Vec<_>>(), [2]);
    assert_eq!((stall.victims[0].process.pid, stall.victims[0].waited.as_secs()), (9, 8));
}

#[test]
fn it_takes_a_long_backlog_a_working_device_and_somebody_who_waits_for_that_device() {
    assert_eq!(stalls(&[tick(1, 400, 1.0, Some("sdb"))]).len(), 1);
    for harmless in [
        tick(1, 40, 1.0, Some("sdb")),
        tick(1, 400, 0.1, Some("sdb")),
        tick(1, 400, 1.0, None),
        tick(1, 400, 1.0, Some("sda")),
    ] {
        assert_eq!(stalls(&[harmless]), []);
    }
}

#[test]
fn a_server_that_has_stopped_answering_is_a_stall_of_unknown_length() {
    let mut hung = tick(1, 400, 0.0, Some("sdb"));
    (hung.devices[0].busy, hung.devices[0].speed) = (None, None);
    hung.host.writeback = Some(Bytes::mib(64));
    assert_eq!(stalls(&[hung]).iter().map(Stall::backlog_time_max).collect::<Vec<_>>(), [None]);
}

#[test]
fn spells_far_apart_are_two_stalls() {
    let ticks = [1, 2, 20].map(|second| tick(second, 400, 1.0, Some("sdb")));
    assert_eq!(stalls(&ticks).iter().map(|s| s.length().as_secs()).collect::<Vec<_>>(), [2, 1]);
}
