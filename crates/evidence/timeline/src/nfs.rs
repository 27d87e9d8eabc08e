//! NFS, as its client and server count it. Recordings store fields by position: add at the end.
//!
//! In a sample these count up from the mount or from boot. In a tick they cover its interval.

mod mountstats;
mod nfsd;
#[cfg(test)]
mod tests;

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unstall_core::Bytes;

pub use self::mountstats::MountStats;

/// The calls of one mount.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NfsMount {
    /// READ.
    pub read: Option<NfsCalls>,
    /// WRITE.
    pub write: Option<NfsCalls>,
    /// COMMIT.
    pub commit: Option<NfsCalls>,
    /// Calls that need no disk, such as GETATTR, and so time the network.
    pub light: Option<NfsCalls>,
    /// Level: how long it has been mounted.
    pub age: Option<Duration>,
    /// Calls of any kind sent on its connections, which other mounts of the server may share.
    pub sent: Option<u64>,
    /// Replies on them.
    pub answered: Option<u64>,
    /// In a tick: whether it covers all the time since the mount instead.
    #[serde(skip)]
    pub is_total: bool,
    /// In a tick: whether it was scaled up from averages, so that only its ratios hold.
    #[serde(skip)]
    pub is_scaled: bool,
}

impl NfsMount {
    /// Each kind of call that is known, with its name.
    pub fn kinds(&self) -> impl Iterator<Item = (&'static str, NfsCalls)> + use<> {
        let all = [self.read, self.write, self.commit, self.light];
        ["read", "write", "commit", "light"].into_iter().zip(all).filter_map(|(n, c)| Some((n, c?)))
    }

    /// Whether nothing was sent or finished.
    pub fn is_idle(&self) -> bool {
        self.kinds().all(|(_, calls)| calls.count == 0) && self.sent.max(self.answered) <= Some(0)
    }

    /// What has happened since `then`; nothing if it has been mounted anew.
    pub fn since(&self, then: &Self) -> Option<Self> {
        let kind = |now: Option<NfsCalls>, then: Option<NfsCalls>| match now.zip(then) {
            Some((now, then)) => now.since(then).map(Some),
            None => Some(None),
        };
        (self.age >= then.age).then_some(Self {
            read: kind(self.read, then.read)?,
            write: kind(self.write, then.write)?,
            commit: kind(self.commit, then.commit)?,
            light: kind(self.light, then.light)?,
            age: self.age,
            sent: growth(self.sent, then.sent),
            answered: growth(self.answered, then.answered),
            ..Self::default()
        })
    }
}

/// Finished calls of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NfsCalls {
    /// How many.
    pub count: u64,
    /// How often one was sent again.
    pub retransmissions: u64,
    /// Sent and received.
    pub bytes: Bytes,
    /// Their time in the client before they were sent, summed.
    pub queued: Option<Duration>,
    /// Their time from sending to the reply, summed.
    pub round_trip: Duration,
    /// Their whole time, summed.
    pub total: Duration,
}

impl NfsCalls {
    /// The mean time in the client: in its queue or, if that is unknown, outside the round trip.
    pub fn mean_wait(self) -> Option<Duration> {
        self.mean(self.queued.unwrap_or(self.total.saturating_sub(self.round_trip)))
    }

    /// The mean time from sending to the reply.
    pub fn mean_round_trip(self) -> Option<Duration> {
        self.mean(self.round_trip)
    }

    /// The mean of their whole time.
    pub fn mean_total(self) -> Option<Duration> {
        self.mean(self.total)
    }

    fn mean(self, sum: Duration) -> Option<Duration> {
        let nanos = sum.as_nanos().checked_div(self.count.into())?;
        Some(Duration::from_nanos(nanos.try_into().ok()?))
    }

    fn since(self, then: Self) -> Option<Self> {
        Some(Self {
            count: self.count.checked_sub(then.count)?,
            // A call that ends unsent takes one off.
            retransmissions: self.retransmissions.saturating_sub(then.retransmissions),
            bytes: Bytes(self.bytes.0.checked_sub(then.bytes.0)?),
            queued: self.queued.zip(then.queued).and_then(|(now, then)| now.checked_sub(then)),
            round_trip: self.round_trip.checked_sub(then.round_trip)?,
            total: self.total.checked_sub(then.total)?,
        })
    }
}

impl Add for NfsCalls {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            retransmissions: self.retransmissions.saturating_add(other.retransmissions),
            bytes: Bytes(self.bytes.0.saturating_add(other.bytes.0)),
            queued: self.queued.zip(other.queued).map(|(a, b)| a.saturating_add(b)),
            round_trip: self.round_trip.saturating_add(other.round_trip),
            total: self.total.saturating_add(other.total),
        }
    }
}

/// The kernel's server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NfsServer {
    /// Level: its threads.
    pub threads: Option<u32>,
    /// Read for clients.
    pub read: Option<Bytes>,
    /// Written for clients.
    pub written: Option<Bytes>,
    /// WRITE calls.
    pub writes: Option<u64>,
    /// COMMIT calls.
    pub commits: Option<u64>,
    /// In a tick: whether it covers all the time since the server started instead.
    #[serde(skip)]
    pub is_total: bool,
}

impl NfsServer {
    /// What it has done since `then`. A counter that went backwards is unknown.
    pub fn since(&self, then: &Self) -> Self {
        let bytes =
            |now: Option<Bytes>, then: Option<Bytes>| now?.0.checked_sub(then?.0).map(Bytes);
        Self {
            threads: self.threads,
            read: bytes(self.read, then.read),
            written: bytes(self.written, then.written),
            writes: growth(self.writes, then.writes),
            commits: growth(self.commits, then.commits),
            is_total: false,
        }
    }
}

fn growth(now: Option<u64>, then: Option<u64>) -> Option<u64> {
    now?.checked_sub(then?)
}

/// The words of `text`, if it has some and all are whole numbers.
fn numbers(text: &str) -> Option<Vec<u64>> {
    let all: Option<Vec<_>> = text.split_ascii_whitespace().map(|it| it.parse().ok()).collect();
    all.filter(|all| !all.is_empty())
}
