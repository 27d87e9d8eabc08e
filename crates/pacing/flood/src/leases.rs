//! Which files have a lease on them, which opening them would break.
//!
//! A file that is reached through its writer's descriptor shows its lease there. Any other has to be
//! looked up in /proc/locks. The first read of that in a while takes tens of milliseconds, so a
//! thread keeps reading it for as long as somebody asks.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use unstall_host::{Root, process};
use unstall_pace::internal::{Budget, lock};

/// Reads this close together do not wait for the kernel again.
const INTERVAL: Duration = Duration::from_millis(3);
/// A long list is read less often, so that it takes one part in this many of a core.
const CPU_PARTS: u32 = 50;
const LINGER: Duration = Duration::from_millis(200);

/// The leases as of one moment.
#[derive(Debug)]
pub struct List {
    pub read_at: Instant,
    pub inodes: HashSet<u64>,
}

#[derive(Debug, Default)]
pub struct Leases {
    /// The latest list, and when it was last asked for.
    state: Mutex<(Option<Arc<List>>, Option<Instant>)>,
    wanted: Condvar,
}

impl Leases {
    pub fn start() -> io::Result<&'static Self> {
        let leases: &'static Self = Box::leak(Box::default());
        thread::Builder::new().name("leases".into()).spawn(|| leases.run())?;
        Ok(leases)
    }

    /// The latest list, if it was read after `moment`. If not, one soon will be. Never waits.
    pub fn after(&self, moment: Instant) -> Option<Arc<List>> {
        let mut state = lock(&self.state);
        if state.1.replace(Instant::now()).is_none() {
            self.wanted.notify_one();
        }
        state.0.clone().filter(|list| list.read_at > moment)
    }

    fn run(&self) {
        let (root, mut budget) = (Root::live(), Budget::default());
        loop {
            let resting = self.wanted.wait_while(lock(&self.state), |(_, asked)| asked.is_none());
            drop(resting.unwrap_or_else(PoisonError::into_inner));
            let read_at = Instant::now();
            let inodes = budget.spend(|| process::leased_inodes(&root));
            lock(&self.state).0 = Some(Arc::new(List { read_at, inodes }));
            thread::sleep(budget.wait(CPU_PARTS, INTERVAL));
            let mut state = lock(&self.state);
            if state.1.is_some_and(|asked| asked.elapsed() > LINGER) {
                *state = (None, None);
            }
        }
    }
}
