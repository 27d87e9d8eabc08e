//! The administrator's udev rules that give a device's share of the dirty limit in bytes.

use std::path::Path;

use unstall_host::Root;

use crate::inside;

const FOLDER: &str = "/etc/udev/rules.d";
const ATTRIBUTES: [&str; 2] = ["max_bytes", "min_bytes"];

/// The smallest such write in each file, as the setting `udev/N`: `ATTRIBUTE BYTES FILE:LINE`.
pub fn writes_in_bytes(root: &Root) -> impl Iterator<Item = (String, String)> {
    let names = inside::names(root, FOLDER).into_iter().filter(|name| name.ends_with(".rules"));
    let found = names.filter_map(|name| {
        let file = Path::new(FOLDER).join(name);
        // A link to /dev/null masks a file.
        let real = root.resolve(&file).filter(|real| root.join(real).is_file())?;
        let text = inside::text(root, real)?;
        let lines = text.lines().zip(1..).filter(|(line, _)| can_apply(root, line));
        let ((bytes, attribute), at): (_, u64) =
            lines.filter_map(|(line, at)| Some((written(line)?, at))).min()?;
        Some(format!("{attribute} {bytes} {}:{at}", file.display()))
    });
    found.enumerate().map(|(at, write)| (format!("udev/{at:04}"), write))
}

/// False for a comment, and for a rule that applies only once an existing file is gone.
fn can_apply(root: &Root, line: &str) -> bool {
    let unless = line.split_once("TEST!=\"/").and_then(|(_, rest)| rest.split_once('"'));
    !line.trim_start().starts_with('#')
        && !unless.and_then(|(path, _)| root.resolve(path)).is_some_and(|it| root.join(it).exists())
}

/// The bytes and the attribute in `ATTR{bdi/max_bytes}="N"`, or in `echo N > PATH/max_bytes`.
fn written(line: &str) -> Option<(u64, &'static str)> {
    ATTRIBUTES.into_iter().find_map(|attribute| {
        let (before, after) = line.rsplit_once(attribute)?;
        let number = match after.strip_prefix('}') {
            Some(rest) => rest.trim_start().strip_prefix('=')?.trim_start().strip_prefix('"')?,
            None => before.rsplit_once("echo ")?.1,
        };
        Some((number.split(['"', ' ', '>']).next()?.parse().ok()?, attribute))
    })
}
