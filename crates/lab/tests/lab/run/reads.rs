//! A job's streaming reads go through the window, and count in its rate.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};
use unstall_core::Bytes;
use unstall_lab::Disk;

use super::support::{Kit, flat, outcome, succeed};

const SIZE: Bytes = Bytes::mib(24);

fn with_data(kit: &Kit, mib_per_s: u64) -> Disk {
    let disk = flat(mib_per_s);
    disk.set_queue("read_ahead_kb", 4096).unwrap();
    fs::copy(kit.source(), disk.path().join("data")).unwrap();
    disk
}

fn chill(disk: &Disk) {
    let file = File::open(disk.path().join("data")).unwrap();
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    disk.reset_counters().unwrap();
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_cold_file_is_read_once_and_a_window_at_a_time() {
    let kit = Kit::new(SIZE);
    let disk = with_data(&kit, 40);
    chill(&disk);
    succeed(Command::new("cmp").arg(kit.source()).arg(disk.path().join("data")));
    let stock = disk.counters().unwrap().window_max;
    for reader in
        ["cat data", "dd if=data bs=4M status=none", "head -c 1G data", "tail -c +1 <data"]
    {
        chill(&disk);
        let script = format!("{reader} | cmp - $SOURCE");
        succeed(&mut kit.run(&["--latency", "7ms"], disk.path(), &script));
        let counters = disk.counters().unwrap();
        assert!(counters.window_max < stock.scale(0.25), "{reader}: {counters:?}, stock {stock}");
        assert!((SIZE..SIZE.scale(1.05)).contains(&counters.read), "{reader}: {counters:?}");
    }
}

#[test]
#[ignore = "lab tier: needs root"]
fn a_reader_of_a_header_reads_little_more() {
    let kit = Kit::new(SIZE);
    let disk = with_data(&kit, 40);
    chill(&disk);
    succeed(&mut kit.run(&[], disk.path(), "head -c 100 data"));
    assert!(disk.counters().unwrap().read < Bytes::mib(1));
}

#[test]
#[ignore = "lab tier: needs root and a static busybox"]
fn a_rate_holds_a_reader_or_says_that_it_could_not() {
    let kit = Kit::new(SIZE);
    let disk = with_data(&kit, 400);
    let read = |script| {
        chill(&disk);
        let began = Instant::now();
        let (code, said) = outcome(kit.run(&["--rate", "12M"], disk.path(), script).output());
        assert_eq!(code, Some(0), "{said}");
        (began.elapsed(), said)
    };
    let (time, said) = read("cat data >/dev/null");
    assert!(time > Duration::from_millis(1500) && said.is_empty(), "{time:?}: {said}");

    chill(&disk);
    let line = format!("{} run --rate 12M -- busybox md5sum data", kit.unstall().display());
    let mut terminal = Command::new("script");
    terminal.args(["-qec", &line, "/dev/null"]).current_dir(disk.path()).env("TERM", "dumb");
    let shown = String::from_utf8(terminal.output().unwrap().stdout).unwrap();
    assert!(shown.contains("MiB of reads could not be paced"), "{shown}");
}
