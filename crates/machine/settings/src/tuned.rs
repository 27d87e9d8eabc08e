//! The parts of a tuned profile that let it add to the one in use, and be switched off again.
//!
//! tuned reads each key just before it writes it, and writes those values back at the end: the
//! sections last to first, but the keys of one section in their order.

use std::io::ErrorKind;

use unstall_host::Root;
use unstall_text::printable;

use crate::knobs::{SCHEDULER, Setting, is_word};

const SUMMARY: &str = "summary=Write-back settings from unstall tune";
const ACTIVE: &str = "/etc/tuned/active_profile";
/// Where an administrator's profiles are, in newer and in older versions.
const FOLDERS: [&str; 2] = ["/etc/tuned/profiles", "/etc/tuned"];
/// Each has a `_bytes` and a `_ratio` form, and a write to one clears the other.
const PAIRS: [&str; 2] = ["dirty", "dirty_background"];

/// The profiles that a new one has to include, and what the user must know about them.
pub fn in_use(root: &Root) -> (Vec<String>, Vec<String>) {
    let (mut names, mut notes) = (Vec::new(), Vec::new());
    let mut missing =
        |why| notes.push(format!("{why}, so complete include= under [main] yourself"));
    let active = root.text(ACTIVE).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            missing(format!("cannot read {ACTIVE}: {error}"));
        }
        String::new()
    });
    for name in active.split_whitespace() {
        if !is_word(name, "_.-") {
            missing(format!("`{}` in {ACTIVE} is no name of a profile", printable(name)));
            continue;
        }
        match FOLDERS.iter().find_map(|it| root.text(format!("{it}/{name}/tuned.conf")).ok()) {
            // A shell empties the file before it runs the command that is to replace it.
            Some(text) if text.is_empty() => missing(format!("the active profile {name} is empty")),
            // An earlier one of these gives way to the new one, which inherits its includes.
            Some(text) if text.lines().any(|line| line == SUMMARY) => {
                let value = |line: &str| {
                    let (key, value) = line.split_once('=')?;
                    (key.trim() == "include").then(|| printable(value.trim()))
                };
                names.extend(text.lines().find_map(value));
            }
            _ => names.push(name.to_owned()),
        }
    }
    (names, notes)
}

/// What comes before the first setting.
pub fn head(include: &[String], settings: &[&Setting]) -> String {
    let mut out = format!("[main]\n{SUMMARY}\n");
    out += &match include {
        [] => "# To keep the settings of another profile, name it here: include=NAME\n".into(),
        names => format!("include={}\n", names.join(",")),
    };
    if let Some(line) = drop_line(settings, "") {
        out += "\n# Newer versions of tuned have an included profile's dirty limits in this section.\n";
        out += &format!("[vm]\n{line}");
    }
    out
}

/// The heading of the section that `setting` belongs in, among `settings`.
pub fn section(setting: &Setting, settings: &[&Setting]) -> String {
    if setting.device.is_none() {
        let drop = drop_line(settings, "vm.").unwrap_or_default();
        return format!(
            "\n# tuned applies /etc/sysctl.d after this section, so a line there wins.\n[sysctl]\n{drop}"
        );
    }
    // A change of scheduler resets the queue's other settings, so it has to be taken back after them.
    let is_early = setting.rank() <= setting.named(SCHEDULER).rank();
    format!(
        "\n# Disks go by kernel name here, which can change at a reboot. udev rules avoid that.\n\
         [unstall_{}]\ntype=sysfs\n",
        if is_early { "schedulers" } else { "devices" }
    )
}

/// The lines that make a setting of the host.
///
/// While a ratio is in force its size reads 0, which the kernel does not take back. So tuned must
/// save the ratio too, and it saves only what it writes. `<0` writes 0 if the value is above that,
/// and otherwise does nothing. A plain 0 would clear a size that is in force before it was saved.
pub fn sysctl(setting: &Setting) -> String {
    let (name, text) = (&setting.value.name, &setting.value.text);
    match name.strip_suffix("_bytes") {
        Some(stem) => format!(
            "# The first line makes tuned save the ratio, to put it back when the profile ends.\n\
             {stem}_ratio=<0\n{name}={text}"
        ),
        None => format!("{name}={text}"),
    }
}

/// Takes both forms of each limit in `settings` out of the included profiles.
fn drop_line(settings: &[&Setting], prefix: &str) -> Option<String> {
    let pairs = PAIRS.map(|stem| [format!("{stem}_bytes"), format!("{stem}_ratio")]);
    let is_set = |name: &String| settings.iter().any(|it| it.value.name == format!("vm.{name}"));
    let names = pairs.iter().filter(|pair| pair.iter().any(is_set)).flatten();
    let names: Vec<_> = names.map(|name| format!("{prefix}{name}")).collect();
    (!names.is_empty()).then(|| format!("drop={}\n", names.join(",")))
}
