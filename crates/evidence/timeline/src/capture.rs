//! NFS traffic, as a packet capture shows it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use unstall_core::Bytes;

use crate::{Origin, Time};

/// What one file shows of one client and one server, over all their connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capture {
    /// Their first call. The line of a capture is a packet's number.
    pub origin: Origin,
    /// Who called.
    pub client: IpAddr,
    /// Who answered.
    pub server: IpAddr,
    /// From the first call to the last call or reply.
    pub span: Range<Time>,
    /// NFSv3's calls, by the protocol's names, such as `WRITE`.
    pub procedures: BTreeMap<&'static str, Procedure>,
    /// NFSv4's calls, which are only counted.
    pub v4_calls: u64,
    /// Calls that were sent again. They count once in `procedures`.
    pub repeated_calls: u64,
    /// Replies whose calls the capture lacks.
    pub stray_replies: u64,
    /// What the server accepted. Unknown if no WRITE shows its size.
    pub written: Option<Bytes>,
    /// Points of `written` over time, from the first WRITE's call to the last one's reply.
    pub progress: Vec<(Time, Bytes)>,
    /// The answered COMMITs by their start; of very many, the longest.
    pub commits: Vec<CommitWait>,
    /// The times of [`Capture::PAUSE_MIN`] or more between two replies to WRITE, likewise.
    pub pauses: Vec<Range<Time>>,
}

impl Capture {
    /// A shorter time without progress is not a pause.
    pub const PAUSE_MIN: Duration = Duration::from_millis(200);

    /// One with no calls yet.
    pub fn new(origin: Origin, client: IpAddr, server: IpAddr, start: Time) -> Self {
        Self {
            origin,
            client,
            server,
            span: start..start,
            procedures: BTreeMap::new(),
            v4_calls: 0,
            repeated_calls: 0,
            stray_replies: 0,
            written: None,
            progress: Vec::new(),
            commits: Vec::new(),
            pauses: Vec::new(),
        }
    }

    /// The calls of one procedure.
    pub fn procedure(&self, name: &str) -> Procedure {
        self.procedures.get(name).copied().unwrap_or_default()
    }
}

/// The calls of one kind. A wait runs from a call's first transmission to its first reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Procedure {
    /// Distinct calls.
    pub calls: u64,
    /// Those that were answered.
    pub replies: u64,
    /// The sum of their waits.
    pub wait_total: Duration,
    /// The longest.
    pub wait_max: Duration,
}

impl Procedure {
    /// The mean wait, if any call was answered.
    pub fn wait_mean(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.wait_total.as_secs_f64() / self.replies as f64).ok()
    }
}

/// One COMMIT.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitWait {
    /// The call.
    pub origin: Origin,
    /// From the call to the reply.
    pub span: Range<Time>,
    /// What the server had accepted as unstable since the previous COMMIT, for any file.
    pub unstable: Bytes,
}

impl CommitWait {
    /// How long it took.
    pub fn length(&self) -> Duration {
        self.span.end.since(self.span.start)
    }
}
