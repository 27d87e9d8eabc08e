//! udev rules that find a device by its stable name.

use unstall_text::printable;

use crate::knobs::{Setting, is_word};
use crate::{Error, Result, Source, Stable, nfs};

/// Longer names could overrun a line of an old udev.
const NAME_MAX: usize = 400;

/// The rule that makes a device's setting.
pub fn rule(setting: &Setting) -> Result<String> {
    let refuse = |why| Error::refused(setting, format!("cannot be persisted: {why}"));
    let stable = setting.device.as_ref().and_then(|device| device.identity.stable.as_ref());
    let Stable { source, value, sectors } =
        stable.ok_or_else(|| refuse("the device has no serial number or other stable identity"))?;
    let unsafe_name = || refuse("the device's identity cannot be written in a udev rule");
    let (name, text) = (&setting.value.name, &setting.value.text);
    if *source == Source::BtrfsUuid {
        return is_word(value, "-").then(|| btrfs(value, name, text)).ok_or_else(unsafe_name);
    }
    if let Some(stable) = stable.filter(|it| it.source == Source::NfsVolume) {
        let script = nfs::script(stable, "%k", name, text);
        return script.map(|it| on_nfs_mount(&it)).ok_or_else(unsafe_name);
    }
    let pattern = literal(value).ok_or_else(unsafe_name)?;
    let mut test = match source.attribute() {
        Some(attribute) => format!(r#"ATTR{{{attribute}}}=="{pattern}""#),
        None => format!(r#"SUBSYSTEMS=="usb", ATTRS{{serial}}=="{pattern}""#),
    };
    test.extend(sectors.map(|sectors| format!(r#", ATTR{{size}}=="{sectors}""#)));
    // Loop, md and dm devices, and card readers, get their identity or medium in a `change` event.
    let event = r#"ACTION=="add|change", SUBSYSTEM=="block", ENV{DEVTYPE}=="disk""#;
    Ok(format!(r#"{event}, {test}, ATTR{{{name}}}="{text}""#))
}

/// btrfs makes a new bdi at each mount, and links it to its UUID only after the event. So the rule
/// waits, up to 20 s, until some file system claims the bdi, and then looks whether it is this one.
fn btrfs(uuid: &str, name: &str, text: &str) -> String {
    let folder = format!("/sys/fs/btrfs/{uuid}");
    let wait = "for i in `seq 20`; do readlink /sys/fs/btrfs/*/bdi | grep -q /%k$$ && break; \
                sleep 1; done";
    let set = format!("if test {folder}/bdi -ef /sys%p; then echo {text} > {folder}/{name}; fi");
    let event = r#"ACTION=="add|change", SUBSYSTEM=="bdi", KERNEL=="btrfs-*""#;
    format!(r#"{event}, RUN+="/bin/sh -c '{wait}; {set}'""#)
}

/// Runs `script` whenever a mount that has no disk gets its bdi.
fn on_nfs_mount(script: &str) -> String {
    let event = r#"ACTION=="add|change", SUBSYSTEM=="bdi", KERNEL=="0:*""#;
    let script = script.replace('$', "$$");
    format!(r#"{event}, TEST=="{}", RUN+="/bin/sh -c '{script}'""#, nfs::VOLUMES)
}

/// A pattern that matches `name` and nothing else, if there is one.
fn literal(name: &str) -> Option<String> {
    // No udev can escape `|`, and old ones cannot escape a quote.
    if name.is_empty() || name.len() > NAME_MAX || name.contains(['"', '|']) {
        return None;
    }
    let escape = |c| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        '\\' => r"[\\]".to_owned(),
        _ => c.to_string(),
    };
    (printable(name) == name).then(|| name.chars().map(escape).collect())
}
