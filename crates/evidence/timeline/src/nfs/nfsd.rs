//! The text of /proc/net/rpc/nfsd.

use unstall_core::Bytes;

use super::{NfsServer, numbers};

impl NfsServer {
    /// Reads a whole file. A server without threads is not running.
    pub fn parse(text: &str) -> Option<Self> {
        let mut server = Self::default();
        for line in text.lines() {
            server.take(line);
        }
        (server.threads > Some(0)).then_some(server)
    }

    /// Takes in a line, and returns whether it is a whole one of this file.
    pub fn take(&mut self, line: &str) -> bool {
        let parts = line.trim_ascii().split_once([' ', '\t']);
        parts.and_then(|(key, rest)| self.counters(key, rest)).is_some()
    }

    fn counters(&mut self, key: &str, rest: &str) -> Option<()> {
        if key == "th" {
            let mut words = rest.split_ascii_whitespace();
            let threads = words.next()?.parse().ok()?;
            return (words.count() == 11).then(|| self.threads = Some(threads));
        }
        // The protocols' numbers for WRITE and COMMIT.
        let (write, commit) = match key {
            "proc2" => (Some(8), None),
            "proc3" => (Some(7), Some(21)),
            "proc4" => (None, None),
            "proc4ops" => (Some(38), Some(5)),
            "io" => {
                let [read, written] = numbers(rest)?[..] else { return None };
                (self.read, self.written) = (Some(Bytes(read)), Some(Bytes(written)));
                return Some(());
            }
            "rc" | "fh" | "ra" | "net" | "rpc" | "wdeleg_getattr" => {
                return numbers(rest).map(drop);
            }
            _ => return None,
        };
        let all = numbers(rest)?;
        let (_, calls) =
            all.split_first().filter(|(stated, rest)| **stated == rest.len() as u64)?;
        for (sum, at) in [(&mut self.writes, write), (&mut self.commits, commit)] {
            if let Some(count) = at.and_then(|at: usize| calls.get(at)) {
                *sum = Some(sum.unwrap_or(0).saturating_add(*count));
            }
        }
        Some(())
    }
}
