//! The real tools, which only read, in English and in German.

use std::path::Path;
use std::process::Command;

use super::*;

fn run(script: &str, locale: &str, locales: &Path) -> Timeline {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("LC_ALL", locale).env("LOCPATH", locales);
    read(shell.env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").output().unwrap().stdout)
}

#[test]
#[ignore = "needs procps and locales"]
fn real_output_is_read_whole_in_two_locales() {
    let folder = tempfile::tempdir().unwrap();
    let (locales, german) = (folder.path(), "de_DE.ISO-8859-1");
    let mut localedef = Command::new("localedef");
    localedef.args(["-i", "de_DE", "-f", "ISO-8859-1"]).arg(locales.join(german));
    assert!(localedef.status().unwrap().success());
    for locale in ["C", german] {
        for script in ["vmstat 1 2", "vmstat -awt -S M 1 2"] {
            let found = run(script, locale, locales);
            let input = &found.inputs[0];
            assert_eq!((input.format, input.records, input.skipped_lines), ("vmstat", 2, 0));
            assert_eq!(found.ticks[0].host.writing, None);
            assert!(found.ticks[1].host.writing.is_some(), "{script} in {locale}");
        }
        let ratio = std::fs::read_to_string("/proc/sys/vm/dirty_ratio").unwrap();
        let found = run("sysctl -a --pattern '^vm'", locale, locales);
        assert_eq!(found.machine.settings["vm.dirty_ratio"], ratio.trim());

        let script =
            "for i in 1 2; do date; cat /proc/meminfo /proc/vmstat /proc/diskstats; sleep 1; done";
        let found = run(script, locale, locales);
        assert_eq!((found.ticks.len(), found.inputs[0].skipped_lines), (2, 0), "{locale}");
        assert!(found.ticks[1].host.dirtying.is_some() && !says(&found, "--interval"));
    }
}
