//! `sysctl -a`, sysctl.conf and `grep . /proc/sys/vm/*`, of Linux and FreeBSD.

use unstall_core::Bytes;
use unstall_timeline::System;

use crate::format::{Format, Kind, Line, Reader};
use crate::sink::Sink;

pub const KIND: Kind = Kind {
    name: "sysctl",
    description: "sysctl -a and sysctl.conf, of Linux and FreeBSD",
    reader: Reader::Lines(|| Box::new(Sysctl::default())),
};

/// The trees whose values are kept.
const KEPT: &[&str] = &["fs", "hw", "kern", "kernel", "vfs", "vm"];
/// Those that are only recognised.
const OTHERS: &[&str] = &[
    "abi", "compat", "crypto", "debug", "dev", "kstat", "machdep", "net", "p1003_1b", "security",
    "sunrpc", "user",
];

#[derive(Default)]
struct Sysctl {
    /// Whether a setting has been seen, so that comments are this file's.
    is_begun: bool,
}

impl Format for Sysctl {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if line.text.starts_with(['#', ';']) {
            return self.is_begun && !line.text.contains(";timestamp;");
        }
        let Some((tree, name, value)) = split(line.text) else { return false };
        self.is_begun = true;
        if KEPT.contains(&tree) {
            keep(&name.replace('/', "."), value, sink);
        } else {
            sink.input().records += 1;
        }
        true
    }
}

/// The tree, the name and the value.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    // A leading dash tells systemd to ignore a failure.
    let text = text.strip_prefix("/proc/sys/").or(text.strip_prefix('-')).unwrap_or(text);
    let tree = &text[..text.bytes().take(10).position(|byte| matches!(byte, b'.' | b'/'))?];
    if !KEPT.contains(&tree) && !OTHERS.contains(&tree) {
        return None;
    }
    let (name, value) = text.split_once(['=', ':'])?;
    let name = name.trim_ascii_end();
    // FreeBSD confirms a change as `old -> new`.
    let value = value.split(" #").next()?.split("\t#").next()?.rsplit(" -> ").next()?;
    (!name.contains([' ', '\t'])).then(|| (tree, name, value.trim_ascii().trim_matches('"')))
}

fn keep(name: &str, value: &str, sink: &mut Sink) {
    let number = value.parse::<u64>().ok();
    let most = if name.ends_with("_ratio") { 100 } else { u64::MAX };
    if name.starts_with("vm.dirty_") && number.is_none_or(|number| number > most) {
        return sink.disbelieve(&format!("value of {}", unstall_text::printable(name)));
    }
    sink.setting(name, value);
    if name.starts_with("vfs.") || name.starts_with("kern.") {
        sink.set_system(System::FreeBsd);
    } else if name.starts_with("vm.dirty_") || name.starts_with("kernel.") {
        sink.set_system(System::Linux);
    }
    let machine = sink.machine();
    match name {
        "kernel.osrelease" | "kern.osrelease" => machine.kernel = Some(value.into()),
        "kernel.hostname" | "kern.hostname" => machine.name = Some(value.into()),
        "hw.physmem" => machine.memory = number.map(Bytes),
        "hw.ncpu" => machine.processors = value.parse().ok(),
        _ => {}
    }
}
