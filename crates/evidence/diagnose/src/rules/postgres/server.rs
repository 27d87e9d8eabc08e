//! What is known of a server: its version, its settings in their units, and how they are changed.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_text::printable;
use unstall_timeline::{DatabaseInfo, Timeline};

use super::BUFFER;
use crate::Advice;

/// A new value for a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Change {
    pub name: &'static str,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// With the unit in which the setting counts a bare number.
    Size(Bytes, Bytes),
    Count(u64),
    Word(&'static str),
}

/// A server, from its own answers or its configuration, and otherwise from its log.
#[derive(Clone, Copy)]
pub(super) struct Server<'a> {
    pub timeline: &'a Timeline,
}

impl<'a> Server<'a> {
    pub fn info(self) -> Option<&'a DatabaseInfo> {
        self.timeline.machine.database.as_ref()
    }

    /// Whether it is at least of this version, if that can be told.
    pub fn is_at_least(self, version: (u16, u16)) -> Option<bool> {
        if let Some(number) = self.info().and_then(|info| info.version) {
            return Some(number >= u32::from(version.0) * 10_000 + u32::from(version.1) * 100);
        }
        let logged = &self.timeline.database;
        let has = |name| self.text(name).is_some();
        if logged.version_min.is_some_and(|oldest| oldest >= version)
            || (version <= (9, 5) && has("max_wal_size"))
        {
            Some(true)
        } else {
            let newest = logged.version_max.or(has("checkpoint_segments").then_some((9, 4)));
            newest.filter(|newest| *newest < version).map(|_| false)
        }
    }

    /// The managed service that runs it, fit to print.
    pub fn service(self) -> Option<String> {
        let told = self.info().and_then(|info| info.service.as_deref());
        told.or(self.timeline.database.service).map(printable)
    }

    /// Whether the kernel's figures are known to be about another machine.
    pub fn is_remote(self) -> bool {
        self.info().is_some_and(|info| info.is_local == Some(false) || info.service.is_some())
    }

    /// Whether its settings were read, so that one which is not among them has its default.
    pub fn has_settings(self) -> bool {
        self.info().is_some_and(|info| !info.settings.is_empty())
    }

    fn text(self, name: &str) -> Option<&'a str> {
        Some(self.info()?.settings.get(name)?.trim())
    }

    /// Its value, or else its default. Unknown if no settings were read, or it has no such setting.
    fn value(self, name: &str) -> Option<&'a str> {
        let since =
            |version, new, old| self.is_at_least(version).map(|is| if is { new } else { old });
        let from = |version, value| (self.is_at_least(version) != Some(false)).then_some(value);
        let default = || match name {
            "checkpoint_timeout" => Some("5min"),
            "checkpoint_completion_target" => since((14, 0), "0.9", "0.5"),
            "log_checkpoints" => since((15, 0), "on", "off"),
            "max_wal_size" => from((9, 5), "1GB"),
            "checkpoint_flush_after" => from((9, 6), "256kB"),
            "bgwriter_flush_after" => from((9, 6), "512kB"),
            "backend_flush_after" => from((9, 6), "0"),
            "shared_buffers" => Some("128MB"),
            "bgwriter_delay" => Some("200ms"),
            "bgwriter_lru_maxpages" => Some("100"),
            _ => None,
        };
        self.text(name).or_else(|| default().filter(|_| self.has_settings()))
    }

    pub fn number(self, name: &str) -> Option<f64> {
        self.scaled(name, 1.0, &[])
    }

    pub fn size(self, name: &str) -> Option<Bytes> {
        let units = [("B", 0), ("kB", 10), ("MB", 20), ("GB", 30), ("TB", 40)];
        let units = units.map(|(unit, power)| (unit, 2f64.powi(power)));
        self.scaled(name, self.unit(name).0 as f64, &units).map(|bytes| Bytes(bytes as u64))
    }

    pub fn time(self, name: &str) -> Option<Duration> {
        let units =
            [("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
        let bare = if name == "bgwriter_delay" { 1e-3 } else { 1.0 };
        Duration::try_from_secs_f64(self.scaled(name, bare, &units)?).ok()
    }

    /// PostgreSQL takes any unambiguous start of its words for "off".
    pub fn is_off(self, name: &str) -> bool {
        self.value(name).map(str::to_ascii_lowercase).is_some_and(|word| {
            let starts = |whole: &str| !word.is_empty() && whole.starts_with(&word);
            starts("false") || starts("no") || ["of", "off", "0"].contains(&&*word)
        })
    }

    fn scaled(self, name: &str, bare: f64, units: &[(&str, f64)]) -> Option<f64> {
        let text = self.value(name)?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let factor = match unit {
            "" => bare,
            _ => units.iter().find(|(known, _)| *known == unit)?.1,
        };
        Some(number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)? * factor)
    }

    /// What a size counts when it has no unit.
    fn unit(self, name: &str) -> Bytes {
        match name {
            "max_wal_size" if self.is_at_least((10, 0)) == Some(false) => Bytes::mib(16),
            "max_wal_size" => Bytes::mib(1),
            _ => BUFFER,
        }
    }

    pub fn resize(self, name: &'static str, size: Bytes) -> Change {
        Change { name, value: Value::Size(size, self.unit(name)) }
    }

    /// Advice in words, where the present values are unknown.
    pub fn configure(self, label: &'static str, what: &str) -> Advice {
        let text = match self.service() {
            Some(service) => format!("In the database parameters of {service}, {what}."),
            None => format!("In postgresql.conf, {what}, and reload."),
        };
        Advice { label, text }
    }

    /// What to paste or to enter, and then what makes it count.
    pub fn advise(self, changes: &[Change]) -> Vec<Advice> {
        if changes.is_empty() {
            return Vec::new();
        }
        let service = self.service();
        let has_alter_system =
            self.is_at_least((9, 4)) != Some(false) && !self.is_off("allow_alter_system");
        let line = |Change { name, value }: &Change| match (&service, value) {
            (Some(_), Value::Size(size, unit)) if size.0 > 0 => {
                format!(
                    "{name} = {} ({}, in units of {})",
                    size.0 / unit.0,
                    spell(*size),
                    spell(*unit)
                )
            }
            (None, _) if has_alter_system => format!("ALTER SYSTEM SET {name} = '{value}';"),
            _ => format!("{name} = {value}"),
        };
        let names = changes.iter().map(|change| change.name).collect::<Vec<_>>().join(", ");
        let needs_restart = changes.iter().any(|change| change.name == "shared_buffers");
        let then = match (&service, needs_restart) {
            (Some(service), true) => {
                format!("Enter {names} in the database parameters of {service}, and restart.")
            }
            (Some(service), false) => {
                format!("Enter {names} in the database parameters of {service}.")
            }
            (None, true) if has_alter_system => "Restart the server, for shared_buffers.".into(),
            (None, false) if has_alter_system => format!("SELECT pg_reload_conf(); -- {names}"),
            (None, true) => format!("Put {names} in postgresql.conf, and restart."),
            (None, false) => format!("Put {names} in postgresql.conf, and reload."),
        };
        let lines = changes.iter().map(|change| Advice { label: "Set", text: line(change) });
        let needs_pages = needs_restart && self.text("huge_pages") == Some("on");
        let pages = "huge_pages is on: fit vm.nr_hugepages to that, or the server will not start.";
        let pages = needs_pages.then(|| Advice { label: "Also", text: pages.into() });
        lines.chain(pages).chain([Advice { label: "Then", text: then }]).collect()
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Size(size, _) => out.write_str(&spell(*size)),
            Self::Count(count) => count.fmt(out),
            Self::Word(word) => out.write_str(word),
        }
    }
}

/// A size as PostgreSQL writes it: in the largest unit that divides it.
pub(super) fn spell(size: Bytes) -> String {
    let fits = |(_, power): &(&str, u32)| size.0 > 0 && size.0.trailing_zeros() >= *power;
    match [("GB", 30), ("MB", 20), ("kB", 10)].into_iter().find(fits) {
        Some((unit, power)) => format!("{}{unit}", size.0 >> power),
        None => size.0.to_string(),
    }
}
