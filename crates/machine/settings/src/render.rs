//! A plan as a file for other tools.

use unstall_text::{printable, shell_words};

use crate::knobs::{Device, Setting, is_word};
use crate::{Plan, Source, nfs, udev};

/// Whom a plan is printed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A file for sysctl.d: the host's settings.
    Sysctl,
    /// udev rules: the devices' settings.
    Udev,
    /// A tuned profile.
    Tuned,
    /// A POSIX shell script.
    Sh,
}

const SH_HEAD: &str = r#"#!/bin/sh
set -eu

# Prints the folder of the disk whose file $1 holds $2.
disk() {
    for folder in /sys/block/*; do
        if [ -r "$folder/$1" ] && [ "$(sed 's/[[:space:]]*$//' "$folder/$1" 2>/dev/null)" = "$2" ]; then
            echo "$folder"
            return
        fi
    done
    printf 'no disk has the %s %s\n' "$1" "$2" >&2
    return 1
}
"#;

/// The plan in `format`, in the order to write it. What the format cannot say becomes a comment.
pub fn render(plan: &Plan, format: Format) -> String {
    let mut changes: Vec<_> = plan.changes.iter().map(|it| (it, Setting::of(it))).collect();
    changes.sort_by_key(|(_, setting)| setting.as_ref().ok().and_then(Setting::rank));
    let mut out = String::from(match format {
        Format::Sh => SH_HEAD,
        Format::Tuned => "[main]\nsummary=Write-back settings from unstall tune\n",
        Format::Sysctl | Format::Udev => "# Write-back settings from unstall tune.\n",
    });
    let mut section = "";
    for (change, setting) in changes {
        let line = setting.map_err(|error| error.to_string()).and_then(|setting| {
            let line = line(&setting, format)?;
            let needed = if setting.device.is_some() { TUNED_SYSFS } else { "\n[sysctl]\n" };
            if format == Format::Tuned && section != needed {
                section = needed;
                out += needed;
            }
            Ok(line)
        });
        out += &match line {
            Ok(line) => {
                format!("\n{}{line}\n", comment(&format!("{}: {}", change.key, change.why)))
            }
            Err(why) => format!("\n{}", comment(&format!("Left out: {why}"))),
        };
    }
    out
}

const TUNED_SYSFS: &str = "\n# Disks go by kernel name here, which can change at a reboot. udev rules avoid that.\n[sysfs]\n";

/// The text of a persisted file, or `None` if it would set nothing.
pub(crate) fn persisted<'a>(
    settings: impl Iterator<Item = &'a Setting>,
    format: Format,
) -> Option<String> {
    let mut settings: Vec<_> = settings.collect();
    settings.sort_by_key(|setting| setting.rank());
    let lines = settings.iter().filter_map(|setting| Some(line(setting, format).ok()? + "\n"));
    let body: String = lines.collect();
    let head =
        "# Written by `unstall tune --persist`. `unstall undo` removes it, unless it is edited.";
    (!body.is_empty()).then(|| format!("{head}\n{body}"))
}

/// The line that makes a setting, or why there is none.
fn line(setting: &Setting, format: Format) -> Result<String, String> {
    let (name, text) = (&setting.value.name, &setting.value.text);
    match (format, &setting.device) {
        (Format::Sysctl, None) => Ok(format!("{name} = {text}")),
        (Format::Sysctl, Some(_)) => Err(format!("{setting} is a device's; see --format udev")),
        (Format::Udev, None) => Err(format!("{setting} is the host's; see --format sysctl")),
        (Format::Udev, Some(_)) => udev::rule(setting).map_err(|error| error.to_string()),
        (Format::Tuned, None) => Ok(format!("{name}={text}")),
        (Format::Tuned, Some(device)) => match btrfs_path(device, name) {
            Some(path) => Ok(format!("{path}={text}")),
            None if device.identity.own_bdi => Err(format!("{setting} is renamed at each mount")),
            None => Ok(format!("{}={text}", setting.path())),
        },
        (Format::Sh, device) => {
            let stable = device.as_ref().and_then(|device| device.identity.stable.as_ref());
            if let Some(script) = stable.and_then(|stable| nfs::script(stable, "*", name, text)) {
                return Ok(script);
            }
            if let Some(search) = device.as_ref().and_then(search) {
                return Ok(format!("found=$({search})\necho {text} > \"$found/{name}\""));
            }
            let path = device.as_ref().and_then(|device| btrfs_path(device, name));
            Ok(format!("echo {text} > {}", shell_words([path.unwrap_or_else(|| setting.path())])))
        }
    }
}

/// The command that finds a disk by its stable name.
fn search(device: &Device) -> Option<String> {
    let stable = device.identity.stable.as_ref().filter(|it| printable(&it.value) == it.value)?;
    Some(shell_words(["disk", stable.source.attribute()?, &stable.value]))
}

fn btrfs_path(device: &Device, name: &str) -> Option<String> {
    let stable = device.identity.stable.as_ref()?;
    (stable.source == Source::BtrfsUuid && is_word(&stable.value, "-"))
        .then(|| format!("/sys/fs/btrfs/{}/{name}", stable.value))
}

/// One line. A backslash at its end would swallow the next line of a rules file.
fn comment(text: &str) -> String {
    format!("# {}\n", printable(text).trim_end_matches(['\\', ' ']))
}
