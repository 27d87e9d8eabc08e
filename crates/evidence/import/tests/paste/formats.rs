//! Each format's own cases.

use std::sync::Arc;

use unstall_core::{Bytes, Rate};
use unstall_recording::{Output, Recorder};
use unstall_timeline::raw::{Device, Sample};
use unstall_timeline::{Fraction, Machine, System};

use super::*;

fn writing(timeline: &Timeline) -> Vec<Option<u64>> {
    timeline.ticks.iter().map(|tick| tick.host.writing.map(|rate| rate.0 >> 10)).collect()
}

#[test]
fn vmstat_leaves_out_the_averages_since_boot_of_each_run() {
    let run = [None, Some(65536), Some(0)];
    assert_eq!(writing(&read(VMSTAT.repeat(2))), run.repeat(2));
    let repeated = VMSTAT.to_owned() + &VMSTAT.replace("31    57", "31   999");
    assert_eq!(writing(&read(repeated))[3], Some(999));
    assert_eq!(writing(&read(format!("$ vmstat -y 1\n{VMSTAT}")))[0], Some(57));
    let bare: String = VMSTAT.split_inclusive('\n').skip(3).collect();
    assert_eq!(writing(&read(bare)), run[1..]);
}

#[test]
fn vmstat_takes_its_interval_and_unit_from_the_command_or_the_flags() {
    let swapping = VMSTAT.replace("0    0     4", "0    3     4");
    let facts =
        |found: &Timeline| (found.ticks[1].interval.as_secs(), found.ticks[1].host.swapping_out);
    let assumed = read(&swapping);
    assert_eq!(facts(&assumed), (1, Some(Rate(3 << 10))));
    assert!(says(&assumed, "--interval") && says(&assumed, "--unit"));
    for command in ["me@db:~$ sudo vmstat -S M 5 3", "# vmstat -wSM 5", "From `vmstat --unit M 5`:"]
    {
        let found = read(format!("{command}\n{swapping}"));
        assert_eq!(facts(&found), (5, Some(Rate(3 << 20))), "{command}");
        assert!(!says(&found, "--"));
    }
    let (interval, unit) = (Some(Duration::from_secs(2)), Some(Bytes(1000)));
    let found = read_with(&swapping, &Options { interval, unit, ..Options::default() });
    assert_eq!(facts(&found), (2, Some(Rate(3000))));
}

#[test]
fn freebsd_vmstat_has_its_own_columns() {
    let found = read(
        " procs    memory    page                      disks     faults       cpu
 r  b  w  avm  fre  flt  re  pi  po   fr   sr ada0 cd0   in   sy   cs us sy id
 1  0  0 1.2G 310M   90   0   0   0  100   12    0   0   10  400  200  1  1 98
 0  3  0 1.2G 305M    4   0   0   0    0   30  210   0  250  900  700  5 60 35",
    );
    assert_eq!(found.system, Some(System::FreeBsd));
    let host = found.ticks[1].host;
    assert_eq!((host.blocked, host.system, host.writing), (Some(3), Some(Fraction(0.6)), None));
}

#[test]
fn impossible_values_are_flagged_and_unknown() {
    for wrapped in ["4294967295", "-12"] {
        let found = read(VMSTAT.replace("65536", wrapped).replace("10 88", "10 888"));
        assert_eq!(writing(&found), [None, None, Some(0)]);
        assert_eq!(found.ticks[2].host.iowait, None);
        let flagged = found.notes.iter().filter(|note| note.text.contains("impossible"));
        assert_eq!(flagged.map(|note| note.origin.line).collect::<Vec<_>>(), [4, 5]);
    }
    let found = read("MemTotal: 1000 kB\nDirty: 2000 kB\nvm.dirty_ratio = 400\n");
    assert_eq!((found.ticks[0].host.dirty, found.machine.settings.len()), (None, 0));
}

#[test]
fn a_loop_over_proc_gives_rates() {
    let round = |n: u64| {
        let pressure =
            |total| format!("some avg10=1.00 avg60=0.00 avg300=0.00 total={}\n", n * total);
        format!("MemFree: 6400 kB\nnr_free_pages 100\nnr_written {}\n", n * 32)
            + &format!(
                "8 0 sda 0 0 0 0 {n} 0 {} 0 0 0 0\n8 1 sda1 0 0 0 0 1 0 {n} 0 0 0 0\n",
                n * 4096
            )
            + &[2_000_000, 1_000_000, 500_000].map(pressure).concat()
    };
    let command =
        "$ while true; do cat /proc/{meminfo,vmstat,diskstats} /proc/pressure/*; sleep 2; done";
    let found = read(format!("{command}\n{}{}", round(1), round(2)));
    let tick = &found.ticks[1];
    assert_eq!(tick.host.cleaning, Some(Rate::mib_per_s(1)));
    assert_eq!(tick.host.io_pressure_some, Some(Fraction(0.5)));
    assert_eq!(tick.host.memory_pressure_some, Some(Fraction(0.25)));
    let devices: Vec<_> = tick.devices.iter().map(|it| (&*it.name, it.writing)).collect();
    assert_eq!(devices, [("sda", Some(Rate::mib_per_s(1)))]);
    assert_eq!(found.notes, []);
}

#[test]
fn every_spelling_of_a_sysctl_is_that_setting() {
    for text in [
        "vm.dirty_ratio = 40",
        "vm.dirty_ratio=5\n# vm.dirty_ratio=7\n-vm/dirty_ratio=40 # raised",
        "/proc/sys/vm/dirty_ratio:40",
    ] {
        assert_eq!(read(text).machine.settings["vm.dirty_ratio"], "40", "{text}");
    }
    let found = read("vfs.hidirtybuffers: 134 -> 200");
    assert_eq!(found.machine.settings["vfs.hidirtybuffers"], "200");
    assert_eq!(found.system, Some(System::FreeBsd));
}

#[test]
fn a_recording_keeps_only_the_devices_that_work() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("recording");
    let recorder = Recorder::start(Output::open(&path, None).unwrap(), |_| {}).unwrap();
    let machine = Arc::new(Machine { name: Some("db".into()), ..Machine::default() });
    for second in 1..=3 {
        let device =
            |name: &str, written| Device { name: name.into(), written, ..Device::default() };
        let devices = vec![device("sda", Some(Bytes(7))), device("sdb", Some(Bytes::mib(second)))];
        let uptime = Duration::from_secs(second);
        recorder.push(
            &machine,
            &Sample { time: Time(0) + uptime, uptime, devices, ..Sample::default() },
        );
    }
    recorder.finish();
    let found = unstall_import::read(&[path], &Options::default()).unwrap();
    assert_eq!((found.inputs[0].records, &found.machine), (3, &*machine));
    let devices: Vec<_> = found.ticks[2].devices.iter().map(|it| (&*it.name, it.writing)).collect();
    assert_eq!(devices, [("sdb", Some(Rate::mib_per_s(1)))]);
}
