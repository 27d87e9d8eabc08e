//! A plan as a file for other tools.

use unstall_core::Bytes;
use unstall_host::Root;
use unstall_text::{printable, shell_words};

use crate::journal::Persisted;
use crate::knobs::{Device, Setting, is_word};
use crate::share::{self, Limit};
use crate::system::System;
use crate::{Plan, Source, nfs, tuned, udev};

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

/// The persisted file that holds the host's settings.
pub(crate) const SYSCTL_FILE: &str = "etc/sysctl.d/99-unstall.conf";

/// The plan in `format`, in the order to write it. What the format cannot say becomes a comment.
pub fn render(plan: &Plan, format: Format) -> String {
    text(plan, format, None, &[])
}

/// [`render`] for the machine under `root`, whose dirty limit and tuned profile it takes into
/// account. Also returns what the user should be told.
pub fn render_for(root: &Root, plan: &Plan, format: Format) -> (String, Vec<String>) {
    let (include, mut notes) =
        if format == Format::Tuned { tuned::in_use(root) } else { Default::default() };
    notes.extend(assumption(plan, format, root));
    (text(plan, format, Some(root), &include), notes)
}

/// What to tell the user, if the output has shares of a limit that it does not set.
fn assumption(plan: &Plan, format: Format, system: &dyn System) -> Option<String> {
    let settings: Vec<_> = plan.changes.iter().filter_map(|it| Setting::of(it).ok()).collect();
    let limit = share_base(&Vec::from_iter(&settings), format, Some(system))?;
    let has_share = settings.iter().any(|it| share::of(it, limit).is_some());
    (has_share && Limit::among(&settings).is_none()).then(|| {
        format!(
            "the cap is printed as a share of the present dirty limit, {limit}, so it has another \
             size wherever that limit or the memory differs; add --host to print the limit too"
        )
    })
}

fn text(plan: &Plan, format: Format, system: Option<&dyn System>, include: &[String]) -> String {
    let mut changes: Vec<_> = plan.changes.iter().map(|it| (it, Setting::of(it))).collect();
    changes.sort_by_key(|(_, setting)| setting.as_ref().ok().and_then(Setting::rank));
    let settings: Vec<_> = changes.iter().filter_map(|(_, it)| it.as_ref().ok()).collect();
    let limit = share_base(&settings, format, system);
    let mut out = match format {
        Format::Sh => SH_HEAD.into(),
        Format::Tuned => tuned::head(include, &settings),
        Format::Sysctl | Format::Udev => "# Write-back settings from unstall tune.\n".into(),
    };
    let mut section = String::new();
    for (change, setting) in &changes {
        let line = setting.as_ref().map_err(|error| error.to_string()).and_then(|setting| {
            let line = match limit.and_then(|limit| Some((limit, share::of(setting, limit)?))) {
                Some((limit, share)) => share_comment(setting, limit) + &line(&share, format)?,
                None => line(setting, format)?,
            };
            let needed = (format == Format::Tuned).then(|| tuned::section(setting, &settings));
            if let Some(needed) = needed.filter(|needed| *needed != section) {
                out += &needed;
                section = needed;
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

/// The host's limit, if `format` has to give caps as a [share] of it.
fn share_base(settings: &[&Setting], format: Format, system: Option<&dyn System>) -> Option<Bytes> {
    let value = Limit::among(settings.iter().copied()).cloned();
    let limit = Limit::of(&value.or_else(|| Limit::setting().state(system?))?, system)?;
    let is_needed = match format {
        Format::Udev => !limit.is_stock,
        // tuned would save the old cap in bytes, which the kernel refuses once the limit is lower.
        Format::Tuned => true,
        // A script sets the limit first.
        Format::Sh | Format::Sysctl => false,
    };
    is_needed.then_some(limit.size)
}

fn share_comment(cap: &Setting, limit: Bytes) -> String {
    let size = Bytes(cap.value.text.parse().unwrap_or_default());
    comment(&format!("{size}, in millionths of the host's dirty limit of {limit}."))
}

/// The text of a persisted file, or `None` if it would set nothing.
pub(crate) fn persisted(settings: &[Persisted], format: Format) -> Option<String> {
    let has_limit = Limit::among(settings.iter().map(|it| &it.setting)).is_some();
    let mut settings: Vec<_> = settings.iter().collect();
    settings.sort_by_key(|it| it.setting.rank());
    let lines = |it: &Persisted| {
        let plain = line(&it.setting, format).ok()?;
        let Some((share, limit)) = it.share().zip(it.limit_bytes) else {
            return Some(plain + "\n");
        };
        let (why, share) = (share_comment(&it.setting, Bytes(limit)), line(&share, format).ok()?);
        // If the file that sets the limit is removed alone, the share would be one of another limit.
        let file = format!("\"/{SYSCTL_FILE}\"");
        Some(match has_limit {
            true => format!("{why}TEST=={file}, {share}\nTEST!={file}, {plain}\n"),
            false => format!("{why}{share}\n"),
        })
    };
    let body: String = settings.into_iter().filter_map(lines).collect();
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
        (Format::Tuned, None) => Ok(tuned::sysctl(setting)),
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
