use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use unstall_timeline::MountInfo;

use super::*;

const EXAMPLE: &str = include_str!("../../../../../packaging/guard.toml");

/// The example, with every setting that it shows in force.
fn uncommented() -> String {
    let lines = EXAMPLE.lines().filter(|line| !line.starts_with("# "));
    lines.map(|line| format!("{}\n", line.trim_start_matches('#'))).collect()
}

fn device(name: &str, point: &str) -> DeviceInfo {
    let mounts = vec![MountInfo { point: point.into(), ..MountInfo::default() }];
    DeviceInfo { name: name.into(), mounts, ..DeviceInfo::default() }
}

#[test]
fn the_example_changes_nothing_and_every_line_is_valid() {
    assert_eq!(Config::parse(EXAMPLE).unwrap(), Config::default());
    let config = Config::parse(&uncommented()).unwrap();
    assert!(config.general().cap && config.general().queue);
    assert!(config.recording && !config.host_limits);
    assert!(config.listen.unwrap().ip().is_loopback());
    assert_eq!((config.devices.len(), config.writers.len()), (3, 1));
    assert_eq!(config.exempt.len(), 3);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", uncommented().replace('\n', "\r\n"));
    assert_eq!(Config::parse(&saved).unwrap(), Config::parse(&uncommented()).unwrap());
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (text, line, cause) in [
        ("cap = true\nbaklog = '1s'", 2, "baklog"),
        ("\u{feff}\r\n\r\nbacklog = '0s'", 3, "from 100ms to 1h"),
        ("\nlatency = '1h'", 2, "from 1ms to 10s"),
        ("\nshare = '0%'", 2, "from 1% to 100%"),
        ("\n[[exempt]]\nprogram = 'a'\nunit = 'b'", 2, "one of"),
        ("\ncap = 'yes'", 2, "boolean"),
        ("cap = true\ncap = false", 2, "duplicate"),
        ("\nlisten = '9779'", 2, "a port"),
        ("\ntextfile = 'guard.prom'", 2, "full path"),
        ("[[device]]\nname = 'sda'\nspeed = 1", 3, "speed"),
        ("[[device]]\nname = ''", 2, "a device"),
        ("\n[[device]]\ncap = false", 2, "name"),
        ("[[writer]]\nuser = 'a'", 2, "user"),
        ("\n[[writer]]\nprogram = 'a'\nunit = 'b'", 2, "one of"),
        ("[[writer]]\nprogram = '/bin/tar'", 2, "without its folder"),
        ("[[writer]]\ncgroup = '/'", 2, "below the root"),
        ("\n\"\\u001b[2J\" = 1", 2, "unknown field"),
    ] {
        let error = Config::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}: ")), "{text:?}: {error}");
        assert!(error.contains(cause) && !error.contains(char::is_control), "{text:?}: {error}");
    }
}

#[test]
fn a_named_file_must_be_there_small_and_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("guard.toml");
    let error = || format!("{:#}", Config::load(Some(&path)).unwrap_err());
    assert!(error().starts_with("cannot read"));
    fs::write(&path, b"\n# caf\xe9").unwrap();
    assert!(error().ends_with("guard.toml: line 2: save the file as UTF-8"));
    fs::write(&path, "#".repeat(SIZE_MAX.0 as usize + 1)).unwrap();
    assert!(error().contains("larger than"));
    fs::write(&path, "#".repeat(SIZE_MAX.0 as usize)).unwrap();
    assert_eq!(Config::load(Some(&path)).unwrap(), Config::default());
}

#[test]
fn overrides_reach_their_device_alone() {
    let folder = tempfile::tempdir().unwrap();
    let root = Root::at(folder.path());
    for path in ["dev/disk/by-id", "sys/class/block/sdd", "sys/block/sdd"] {
        fs::create_dir_all(root.join(path)).unwrap();
    }
    for name in ["dev/sdd", "sys/class/block/sdd/dev", "sys/class/block/sdd/stat"] {
        fs::write(root.join(name), "8:48\n").unwrap();
    }
    symlink("../../sdd", root.join("dev/disk/by-id/usb-stick")).unwrap();
    let config = Config::parse(
        "backlog = '3s'
         [[device]]\nname = '/scratch/'\ncap = false\nbacklog = '4s'
         [[device]]\nname = 'sdb'\nbacklog = '5s'
         [[device]]\nname = 'sdc'\nignore = true
         [[device]]\nname = '/dev/disk/by-id/usb-stick'\nqueue = false",
    )
    .unwrap();
    let policy = |name, point| config.policy(&root, &device(name, point));
    let general = Policy { backlog: Some(Duration::from_secs(3)), ..Policy::default() };
    assert_eq!(policy("sda", "/"), Some(general));
    let rewritten = Policy { cap: false, backlog: Some(Duration::from_secs(5)), ..general };
    assert_eq!(policy("sdb", "/scratch"), Some(rewritten));
    assert_eq!(policy("sdc", "/srv"), None);
    assert_eq!(policy("sdd", "/media"), Some(Policy { queue: false, ..general }));
}

#[test]
fn pacing_is_on_at_half_unless_the_latest_entry_says_otherwise() {
    let text = "share = '30%'
        [[device]]\nname = 'sdb'\npace = false\nshare = '10%'
        [[device]]\nname = '/b'\nshare = '80%'
        [[device]]\nname = 'sdc'\nignore = true";
    let root = tempfile::tempdir().unwrap();
    let pacing = |text, name, point| {
        let found =
            Config::parse(text).unwrap().pacing(&Root::at(root.path()), &device(name, point));
        (found.is_on, found.share)
    };
    assert_eq!(pacing("", "sda", "/"), (true, "50%".into()));
    assert_eq!(pacing(text, "sda", "/"), (true, "30%".into()));
    assert_eq!(pacing(text, "sdb", "/b"), (false, "80%".into()));
    assert_eq!(pacing(text, "sdc", "/c"), (false, "30%".into()));
    assert!(pacing("pace = false\n[[device]]\nname = 'sda'\npace = true", "sda", "/").0);
}
