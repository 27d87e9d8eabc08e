//! iostat, sar and sadf: written samples, and the installed tools in two locales.
#![allow(clippy::unwrap_used)]

use std::process::Command;
use std::time::Duration;

use unstall_core::{Bytes, Rate};
use unstall_import::{Options, read_from};
use unstall_timeline::Timeline;

fn read(text: impl AsRef<[u8]>) -> Timeline {
    read_from("-", text.as_ref(), &Options::default()).unwrap()
}

#[test]
fn iostat_drops_the_boot_report_and_marks_repeated_traffic() {
    let table = "Device tps kB_read/s kB_wrtn/s kB_read kB_wrtn\nsda 4,00 0,0k 2,0M 0 9\n\
        sda1 4,00 0,00 2048,00 0 9\ndm-0 4,00 0,00 2048,00 0 9\nsdb 1,00 0,00 7,00 0 9\n\n";
    let timeline = read(format!("Linux 6.1.0 (db) 01.03.2024\n\n{table}{table}"));
    let [tick] = &timeline.ticks[..] else { panic!("{timeline:?}") };
    assert_eq!(tick.devices[0].writing, Some(Rate::mib_per_s(2)));
    let members: Vec<_> = tick.devices.iter().map(|device| device.is_member).collect();
    assert_eq!(members, [true, true, false, false]);
}

#[test]
fn sar_merges_a_days_tables_across_midnight() {
    let timeline = read(
        "Linux 6.1.0 (db) 2024-03-01\n\n11:40:00 PM pgpgin/s pgpgout/s\n11:50:00 PM 0.00 1.00\n\
         12:00:00 AM 0.00 1024.00\nAverage: 0.00 9.00\n\n11:40:00 PM kbmemfree kbdirty\n\
         11:50:00 PM 5 6\n12:00:00 AM 5 2048\nAverage: 5 9\n",
    );
    let [first, second] = &timeline.ticks[..] else { panic!("{timeline:?}") };
    assert_eq!(second.time.since(first.time), Duration::from_secs(600));
    assert_eq!(first.interval, Duration::from_secs(600));
    assert_eq!(second.host.writing, Some(Rate::mib_per_s(1)));
    assert_eq!(second.host.dirty, Some(Bytes::mib(2)));
    assert_eq!(timeline.inputs[0].skipped_lines, 0);
}

#[test]
#[ignore = "needs sysstat and locales"]
fn the_real_tools_agree_in_two_locales() {
    let folder = tempfile::tempdir().unwrap();
    let run = |locale: &str, script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&folder).env("LOCPATH", folder.path());
        let output = shell.env("LC_ALL", locale).env("TZ", "UTC").output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        output.stdout
    };
    run(
        "C",
        "localedef -i de_DE -f UTF-8 ./de_DE.UTF-8 & /usr/lib/sysstat/sadc -S DISK 1 3 sa; wait",
    );
    assert!(String::from_utf8_lossy(&run("de_DE.UTF-8", "sar -f sa")).contains(",00"));
    let values = |timeline: Timeline| -> Vec<_> {
        assert_eq!(timeline.inputs[0].skipped_lines, 0);
        timeline.ticks.into_iter().map(|tick| (tick.time, tick.host, tick.devices)).collect()
    };
    let archive = run("C", "cat sa");
    let expected = values(read(&archive));
    assert!(expected.len() == 2 && expected[0].1.dirty.is_some());
    let error = read_from("-", &archive[..100], &Options::default()).unwrap_err();
    assert!(error.to_string().contains("sadf cannot read"), "{error}");
    for locale in ["C", "de_DE.UTF-8"] {
        for script in [
            "sar -f sa -bBdW -r -u ALL -q ALL",
            "sadf -d sa -- -A",
            "sadf -p sa -- -bBdW -r -u ALL -q ALL",
        ] {
            assert_eq!(values(read(run(locale, script))), expected, "{locale}: {script}");
        }
        run(
            locale,
            "n=0; for f in -t -xtm -xh -xs -d '-xt -o JSON'; do n=$((n+1)); iostat $f 1 2 >$n & done; wait",
        );
        for number in 1..=6 {
            let ticks = values(read(run(locale, &format!("cat {number}"))));
            assert!(ticks.len() == 1 && !ticks[0].2.is_empty(), "{locale}: {number}: {ticks:?}");
        }
    }
}
