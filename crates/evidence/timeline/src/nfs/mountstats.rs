//! The text of /proc/self/mountstats.

use std::time::Duration;

use unstall_core::Bytes;
use unstall_core::file_system::Family;

use super::{NfsCalls, NfsMount, numbers};

/// Lines that say nothing of calls.
const OTHER_KEYS: &str = "opts caps sec events nfsv4 impl_id fsc pnfs";
const LIGHT: &str = "GETATTR ACCESS FSINFO RENEW SEQUENCE";

/// One mount's part of the file. Names are as the kernel spells them, with `\040` for a space.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MountStats {
    /// What is mounted.
    pub source: String,
    /// Where.
    pub point: String,
    /// What the server has sent of its files.
    pub read: Option<Bytes>,
    /// What it has taken.
    pub written: Option<Bytes>,
    /// The calls since it was mounted.
    pub calls: NfsMount,
    /// Whether a counter had wrapped, and was left out.
    pub has_wrapped: bool,
    /// The least mean round trip of any kind of call. Some are made only while mounting, before
    /// there is a queue to wait in, so this is close to the network's own delay.
    pub quickest: Option<Duration>,
}

impl MountStats {
    /// The NFS mounts of a whole file.
    pub fn all(text: &str) -> Vec<Self> {
        let (mut all, mut is_open) = (Vec::new(), false);
        for line in text.lines() {
            if let Some(next) = Self::heading(line) {
                is_open = next.is_some();
                all.extend(next);
            } else if let Some(mount) = all.last_mut().filter(|_| is_open) {
                mount.take(line);
            }
        }
        all
    }

    /// If `line` starts a mount's part: that mount, if it is NFS.
    pub fn heading(line: &str) -> Option<Option<Self>> {
        let mut words = line.split_ascii_whitespace();
        let first = words.next().filter(|first| matches!(*first, "device" | "no"))?;
        let words: [_; 7] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let [source, "mounted", "on", point, "with", "fstype", kind] = words else { return None };
        let (source, point) = (source.to_owned(), point.to_owned());
        let is_nfs = first == "device" && Family::of(kind) == Family::Nfs;
        (!kind.is_empty()).then(|| is_nfs.then(|| Self { source, point, ..Self::default() }))
    }

    /// Takes in a line below the heading, and returns whether it is a whole one of this file.
    pub fn take(&mut self, line: &str) -> bool {
        let line = line.trim_ascii();
        match line.split_once(':') {
            Some(("RPC iostats version", _)) => true,
            Some((key, _)) if is_among(OTHER_KEYS, key) => true,
            Some((key, rest)) => self.counters(key, rest.trim_ascii()).is_some(),
            None => line == "per-op statistics" || line.starts_with("statvers="),
        }
    }

    fn counters(&mut self, key: &str, rest: &str) -> Option<()> {
        if key == "xprt" {
            return self.transport(rest);
        }
        match (key, &*numbers(rest)?) {
            ("age", &[age]) => self.calls.age = Some(Duration::from_secs(age)),
            ("bytes", &[_, _, _, _, read, written, _, _]) => {
                (self.read, self.written) = (Some(Bytes(read)), Some(Bytes(written)));
            }
            // Linux 5.3 added a ninth column, of errors.
            (_, columns) if columns.len() <= 9 && !key.contains(char::is_lowercase) => {
                self.operation(key, *columns.first_chunk()?);
            }
            _ => return None,
        }
        Some(())
    }

    /// With `nconnect` there is a line for each connection.
    fn transport(&mut self, rest: &str) -> Option<()> {
        let (protocol, rest) = rest.split_once([' ', '\t'])?;
        let at = if protocol == "udp" { 2 } else { 5 };
        let [sent, answered] = *numbers(rest)?.get(at..)?.first_chunk()?;
        for (sum, count) in [(&mut self.calls.sent, sent), (&mut self.calls.answered, answered)] {
            *sum = Some(sum.unwrap_or(0).saturating_add(count));
        }
        Some(())
    }

    fn operation(&mut self, name: &str, columns: [u64; 8]) {
        // A call that was never sent, or never answered, adds to the count and not to the time.
        if let [count @ (1..), sent, 0, _, (1..), _, round_trip, _] = columns
            && sent == count
        {
            let mean = Duration::from_micros(round_trip.saturating_mul(1000) / count);
            self.quickest = Some(self.quickest.map_or(mean, |least| least.min(mean)));
        }
        let slot = match name {
            "READ" | "READ_PLUS" => &mut self.calls.read,
            "WRITE" => &mut self.calls.write,
            "COMMIT" => &mut self.calls.commit,
            _ if is_among(LIGHT, name) => &mut self.calls.light,
            _ => return,
        };
        let [count, transmissions, _, sent, received, queued, round_trip, total] = columns;
        // The kernel sums signed times, and prints a negative sum as an unsigned one.
        let time = |ms: u64| i64::try_from(ms).is_ok().then(|| Duration::from_millis(ms));
        self.has_wrapped |= [queued, round_trip, total].into_iter().any(|ms| time(ms).is_none());
        let (Some(round_trip), Some(total)) = (time(round_trip), time(total)) else { return };
        let calls = NfsCalls {
            count,
            retransmissions: transmissions.saturating_sub(count),
            bytes: Bytes(sent.saturating_add(received)),
            queued: time(queued),
            round_trip,
            total,
        };
        *slot = Some(slot.map_or(calls, |earlier| earlier + calls));
    }
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}
