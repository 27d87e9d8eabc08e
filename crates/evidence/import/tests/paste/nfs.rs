//! mountstats, nfsiostat and the server's counters.

use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_diagnose::figures;
use unstall_import::{Options, read_from};
use unstall_timeline::{NfsMount, Timeline};

use crate::{each_line, read};

fn mountstats(point: &str, age: u64, writes: u64) -> String {
    let (bytes, time) = (writes << 20, writes * 10);
    format!(
        "device proc mounted on /proc with fstype proc\n\
         device 192.0.2.7:/a mounted on {point} with fstype nfs statvers=1.1\n\
         \topts:\trw,vers=3\n\tage:\t{age}\n\tper-op statistics\n\
         \t       WRITE: {writes} {writes} 0 {bytes} 0 0 {time} {time} 0\n\n"
    )
}

fn nfsiostat(per_s: &str) -> String {
    format!(
        "\n192.0.2.7:/a mounted on /mnt/a:\n\n   ops/s   rpc bklog\n   9.000   0.000\n\n\
         write:  ops/s  kB/s  kB/op  retrans  avg RTT (ms)  avg exe (ms)  avg queue (ms)  errors\n\
         \x20 {per_s}  4096.000  1024.000  2 (10.0%)  30.000  950.000  900.000  0 (0.0%)\n"
    )
}

fn nfsd(n: u64) -> String {
    let (histogram, middle) = (" 0.000".repeat(10), " 0".repeat(13));
    format!(
        "rc 0 1 2\nio 0 {}\nth 8 0{histogram}\nproc3 22 0 0 0 0 0 0 0 {}{middle} {n}\n",
        n << 20,
        4 * n
    )
}

fn mounts(timeline: &Timeline) -> Vec<NfsMount> {
    let devices = timeline.ticks.iter().flat_map(|tick| &tick.devices);
    devices.map(|device| *device.nfs.clone().unwrap()).collect()
}

#[test]
fn a_loop_of_mountstats_is_timed_by_the_age_and_survives_a_new_mount() {
    let rounds = [(100, 50), (105, 60), (2, 1), (7, 6)];
    let timeline = read(rounds.map(|(age, writes)| mountstats("/a\\040b", age, writes)).concat());
    let seen = mounts(&timeline).into_iter().map(|it| (it.is_total, it.write.unwrap().count));
    assert_eq!(seen.collect::<Vec<_>>(), [(true, 50), (false, 10), (true, 1), (false, 5)]);
    let second = &timeline.ticks[1];
    assert_eq!(second.interval, Duration::from_secs(5));
    assert_eq!(second.device("/a b").unwrap().writing, Some(Rate::mib_per_s(2)));
    assert_eq!(timeline.notes, []);
}

#[test]
fn a_bind_mount_counts_once() {
    let timeline = read(mountstats("/a", 9, 50) + &mountstats("/b", 9, 50));
    assert_eq!(figures(&timeline).nfs.writes, Some(50));
}

#[test]
fn folders_of_one_file_system_count_once_and_other_servers_apart() {
    for (source, writes) in [("192.0.2.7:/b", 50), ("192.0.2.8:/a", 100)] {
        let other = mountstats("/b", 9, 50).replace("192.0.2.7:/a", source);
        assert_eq!(figures(&read(mountstats("/a", 9, 50) + &other)).nfs.writes, Some(writes));
    }
    // A call ends between the two mounts' lines.
    let round = |age, writes| mountstats("/a", age, writes) + &mountstats("/b", age, writes + 1);
    let first = mountstats("/a", 9, 50) + &mountstats("/b", 9, 50);
    assert_eq!(figures(&read(first + &round(10, 60) + &round(11, 70))).nfs.writes, Some(20));
}

#[test]
fn nfsiostat_gives_totals_and_then_intervals() {
    let timeline = read(format!("$ nfsiostat 5\n{}{}", nfsiostat("0.125"), nfsiostat("4.000")));
    let [first, second] = &mounts(&timeline)[..] else { panic!("{timeline:?}") };
    assert_eq!((first.is_total, second.is_total), (true, false));
    let write = second.write.unwrap();
    assert_eq!((write.count, write.retransmissions, write.bytes), (20, 2, Bytes::mib(20)));
    assert_eq!(write.mean_wait(), Some(Duration::from_millis(900)));
    assert_eq!(timeline.ticks[1].interval, Duration::from_secs(5));
}

#[test]
fn a_loop_of_the_servers_counters_is_subtracted() {
    let nfs = figures(&read(format!("12:00:00\n{}12:00:05\n{}", nfsd(10), nfsd(13)))).nfs;
    assert_eq!((nfs.writes, nfs.commits), (Some(12), Some(3)));
    // The client's file of the same form is not a server's.
    let client = nfsd(1).lines().last().unwrap().to_owned();
    assert!(read_from("paste", client.as_bytes(), &Options::default()).is_err());
}

#[test]
fn quoting_line_ends_and_wrapping_change_nothing() {
    let wrap = |_, line: &str| match line.get(40..).and_then(|rest| rest.find(' ')) {
        Some(at) if !line.starts_with("proc3") => {
            format!("{}\n{}", &line[..40 + at], &line[40 + at..])
        }
        _ => line.to_owned(),
    };
    for text in [mountstats("/a", 9, 50), nfsiostat("4.000"), nfsd(9)] {
        let clean = figures(&read(&text));
        for untidy in [
            each_line(&text, |_, line| format!("> {line}\r")),
            each_line(&text, wrap),
            format!("\u{feff}{}", text.replace('\t', "    ").trim_end()),
        ] {
            assert_eq!(figures(&read(&untidy)), clean, "{untidy}");
        }
    }
}

#[test]
fn absurd_figures_cause_no_panic_and_no_backwards_time() {
    let most = u64::MAX.to_string();
    let huge = mountstats("/a", u64::MAX, 7).replace(" 7 7 ", &format!(" {most} {most} "));
    let timeline = read(mountstats("/a", 1, 7) + &huge + &nfsiostat(&most) + &nfsiostat(&most));
    unstall_diagnose::diagnose(&timeline);
    assert!(timeline.ticks.is_sorted_by_key(|tick| tick.time));
    assert_eq!(figures(&timeline).nfs.writes, Some(u64::MAX - 7));
}
