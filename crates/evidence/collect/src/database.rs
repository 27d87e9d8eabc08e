//! A PostgreSQL server, read on a side thread so that its stalls delay no sample.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use unstall_host::Root;
use unstall_postgres::{Conninfo, Probe, Reading, Server};
use unstall_timeline::raw::Sample;
use unstall_timeline::{DatabaseInfo, DatabaseSample, Machine};

use crate::topology::Topology;

/// Connecting to a stalled server is slower still, so a query is waited for this long.
const PATIENCE: Duration = Duration::from_secs(30);
/// The server is asked this long before a sample is due, or half an interval if that is less.
const LEAD: Duration = Duration::from_millis(200);
/// However often samples are taken, readings are at least this far apart.
const SPACING_MIN: Duration = Duration::from_millis(100);
/// The pause after a failure starts at this, and doubles up to the most.
const RETRY_MIN: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(8);

/// A server for a [`Feed`](crate::Feed) to follow.
#[derive(Debug)]
pub struct Database {
    /// How to reach it.
    pub conninfo: Conninfo,
    /// A reading for the first sample.
    pub first: Option<Reading>,
}

/// `server`, with the devices that hold its files.
pub fn locate_database(server: Server) -> DatabaseInfo {
    let topology = server.data.map(|_| Topology::read(&Root::live()).0).unwrap_or_default();
    let [data_device, wal_device] =
        [server.data, server.wal].map(|number| Some(topology.under(number?)?.name.clone()));
    DatabaseInfo { data_device, wal_device, ..server.info }
}

/// What the side thread has found. It is locked only to put something in or take it out.
#[derive(Debug, Default)]
struct Latest {
    info: Option<DatabaseInfo>,
    sample: Option<DatabaseSample>,
    news: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Mailbox(Arc<Mutex<Latest>>);

impl Mailbox {
    fn lock(&self) -> MutexGuard<'_, Latest> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, reading: Reading) {
        let info = reading.server.map(locate_database);
        let mut latest = self.lock();
        latest.info = info.or(latest.info.take());
        latest.sample = Some(reading.sample);
    }

    pub fn news(&self) -> Option<String> {
        self.lock().news.take()
    }
}

/// Adds a server's readings to samples. Its thread ends once this is dropped and it is free.
#[derive(Debug)]
pub struct Attendant {
    conninfo: Conninfo,
    mailbox: Mailbox,
    /// Says when each sample is due.
    schedule: Sender<Instant>,
    interval: Duration,
    info: DatabaseInfo,
    /// The sampler's machine, and the same with the database.
    machines: Option<[Arc<Machine>; 2]>,
}

impl Attendant {
    pub fn start(database: Database, mailbox: Mailbox, interval: Duration) -> io::Result<Self> {
        let Database { conninfo, first } = database;
        let (schedule, dues) = mpsc::channel::<Instant>();
        let (probe, theirs) = (Probe::new(conninfo.clone()), mailbox.clone());
        let retry = first.is_none().then_some(RETRY_MIN);
        first.into_iter().for_each(|reading| mailbox.put(reading));
        let follow = move || follow(probe, &theirs, &dues, retry);
        thread::Builder::new().name("database".into()).spawn(follow)?;
        Ok(Self { conninfo, mailbox, schedule, interval, info: <_>::default(), machines: None })
    }

    /// Has the server read in time for a sample at `due`.
    pub fn expect(&self, due: Instant) {
        let _ = self.schedule.send(due.checked_sub(LEAD.min(self.interval / 2)).unwrap_or(due));
    }

    /// Adds to `sample` what has come, and returns `machine` with the database.
    pub fn add(&mut self, machine: &Arc<Machine>, sample: &mut Sample) -> Arc<Machine> {
        let mut latest = self.mailbox.lock();
        sample.database = latest.sample.take().map(Box::new);
        if let Some(info) = latest.info.take().filter(|info| *info != self.info) {
            (self.info, self.machines) = (info, None);
        }
        drop(latest);
        // This process is a writer too, and so may be the shell that started it.
        let writers = sample.writers.iter_mut().map(|writer| &mut writer.process);
        let processes = writers.chain(sample.waiters.iter_mut().map(|waiter| &mut waiter.process));
        let arguments = processes.flat_map(|process| process.arguments.iter_mut().flatten());
        arguments.filter(|it| self.conninfo.may_leak_in(it)).for_each(|it| *it = "(hidden)".into());

        self.machines.take_if(|[plain, _]| !Arc::ptr_eq(plain, machine));
        let both = || {
            let database = Some(self.info.clone());
            [machine.clone(), Arc::new(Machine { database, ..Machine::clone(machine) })]
        };
        self.machines.get_or_insert_with(both)[1].clone()
    }
}

/// Reads at each moment of `schedule` that it is free for. `retry` is `None` while all is well.
fn follow(
    mut probe: Probe,
    mailbox: &Mailbox,
    schedule: &mpsc::Receiver<Instant>,
    mut retry: Option<Duration>,
) {
    let mut rest_until = Instant::now();
    while let Ok(due) = schedule.recv() {
        let due = schedule.try_iter().last().unwrap_or(due).max(rest_until);
        loop {
            match schedule.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        rest_until = due + SPACING_MIN;
        match probe.read(PATIENCE) {
            Ok(reading) => {
                mailbox.put(reading);
                if retry.take().is_some() {
                    mailbox.lock().news = Some("PostgreSQL answers again".into());
                }
            }
            Err(error) => {
                if retry.is_none() {
                    mailbox.lock().news = Some(format!("lost PostgreSQL, still trying: {error}"));
                }
                let pause = retry.map_or(RETRY_MIN, |pause| (pause * 2).min(RETRY_MAX));
                (retry, rest_until) = (Some(pause), Instant::now() + pause);
            }
        }
    }
}
