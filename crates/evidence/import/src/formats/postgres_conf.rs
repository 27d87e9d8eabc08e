//! postgresql.conf and postgresql.auto.conf, whole or in part.

use unstall_postgres::conf::{AUTO, Assignment};

use crate::format::{Format, Kind, Line, Reader};
use crate::sink::Sink;

pub const KIND: Kind = Kind {
    name: "postgresql.conf",
    description: "postgresql.conf and postgresql.auto.conf",
    reader: Reader::Lines(|| Box::new(Conf::default())),
};

/// The comments that the two files start with.
const HEADINGS: [&str; 2] = ["PostgreSQL configuration file", "by the ALTER SYSTEM command"];
/// The line above the first of them.
const RULE: &str = "# -----------------------------";

#[derive(Default)]
struct Conf {
    /// Whether it has shown itself, so that comments and other settings are this file's.
    is_begun: bool,
}

impl Format for Conf {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if line.text.starts_with('#') {
            self.is_begun |= HEADINGS.iter().any(|heading| line.text.contains(heading));
            return line.text == RULE || (self.is_begun && !line.text.contains(";timestamp;"));
        }
        let has_sign = line.text.contains('=');
        if line.stamp.is_some() || !(has_sign || self.is_begun) {
            return false;
        }
        let Ok(Some(set)) = Assignment::parse(line.text) else { return false };
        match set.kept() {
            // Other programs have an `fsync=1`.
            Some(_) if !self.is_begun && set.name == "fsync" && !set.value.starts_with('o') => {
                return false;
            }
            Some(Ok(value)) => {
                sink.database_setting(&set.name, value, AUTO);
                self.is_begun = true;
            }
            Some(Err(_)) if self.is_begun && has_sign => {
                sink.disbelieve(&format!("value of {}", set.name));
            }
            None if self.is_begun && set.name.starts_with("include") => {
                sink.note("Includes are not followed. Give those files too, after this one.");
            }
            // A name with a dot may be a sysctl.
            None if self.is_begun && has_sign && !set.name.contains('.') => {
                sink.input().records += 1;
            }
            _ => return false,
        }
        true
    }
}
