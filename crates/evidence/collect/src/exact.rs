//! What only root can know: the kernel's own count of each backlog, and each pause of a writer.
//!
//! debugfs and tracefs are used where they are already mounted, and are never mounted.

mod accounts;
mod events;
mod instance;

use std::time::Duration;

use unstall_host::Root;
use unstall_timeline::raw;

use self::accounts::Accounts;
use self::instance::Instance;

/// How the kernel names the first PID namespace, whose ids are the ones in a trace.
const FIRST_NAMESPACE: &str = "pid:[4026531836]";

/// How long one thread was paused for dirtying one backing device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    pub bdi: String,
    /// The thread's id, or 0 if it cannot be known here.
    pub pid: u32,
    pub time: Duration,
}

#[derive(Debug)]
pub struct Exact {
    accounts: Option<Accounts>,
    instance: Option<Instance>,
    shares_ids: bool,
    overruns: u64,
}

impl Exact {
    /// Uses whatever this process is allowed to, which without root is nothing.
    pub fn open(root: &Root, trace: bool) -> Self {
        let namespace = root.join("proc/self/ns/pid").read_link();
        Self {
            accounts: Accounts::open(root),
            instance: trace.then(|| Instance::create(root).ok()).flatten(),
            shares_ids: namespace.map_or(true, |name| name.as_os_str() == FIRST_NAMESPACE),
            overruns: 0,
        }
    }

    /// The account of a backing device, if it covers all of the device's backlog.
    pub fn backing(&mut self, bdi: &str) -> Option<raw::Backing> {
        self.accounts.as_mut()?.read(bdi)
    }

    /// The pauses since the last call, summed by thread and device. Unknown if nothing is traced,
    /// or if some were lost.
    pub fn pauses(&mut self) -> Option<Vec<Pause>> {
        let Some(mut pauses) = events::sum(self.instance.as_mut()?.pipe()) else {
            self.overruns += 1;
            return None;
        };
        if !self.shares_ids {
            pauses.iter_mut().for_each(|pause| pause.pid = 0);
        }
        Some(pauses)
    }

    /// How often [`Self::pauses`] has found that some were lost; unknown if nothing is traced.
    pub fn overruns(&self) -> Option<u64> {
        self.instance.as_ref().map(|_| self.overruns)
    }
}
