//! Reading one server again and again, over one connection for as long as that lasts.

use std::time::{Duration, Instant};

use unstall_host::DeviceNumber;
use unstall_host::clock::uptime;
use unstall_timeline::{DatabaseCounters, DatabaseInfo, DatabaseSample};

use crate::place::Backend;
use crate::queries::{AURORA, Description, Statistics, VERSION, Version};
use crate::session::Session;
use crate::{Conninfo, Error};

/// Nothing announces a reload, so the settings are read again this often.
const DESCRIBE_PERIOD: Duration = Duration::from_secs(30);

/// What changes only rarely.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// All but its devices.
    pub info: DatabaseInfo,
    /// The file system that holds its data, if it runs on this machine.
    pub data: Option<DeviceNumber>,
    /// The one that holds its WAL.
    pub wal: Option<DeviceNumber>,
    /// Whether the role may see what other processes do, as `pg_monitor` may.
    pub is_monitor: bool,
}

/// One answer.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The server, at the first reading of a connection and now and then afterwards.
    pub server: Option<Server>,
    /// Its statistics.
    pub sample: DatabaseSample,
    /// Those of them that were last reset together.
    pub totals: DatabaseCounters,
}

/// A server that is read through psql.
#[derive(Debug)]
pub struct Probe {
    conninfo: Conninfo,
    link: Option<Link>,
}

#[derive(Debug)]
struct Link {
    session: Session,
    version: u32,
    has_wal: bool,
    described: Option<Instant>,
}

impl Probe {
    /// It connects when it is first read.
    pub fn new(conninfo: Conninfo) -> Self {
        Self { conninfo, link: None }
    }

    /// Waits up to `limit` for each query. After an error, the next call connects anew.
    pub fn read(&mut self, limit: Duration) -> Result<Reading, Error> {
        let mut link = match self.link.take() {
            Some(link) => link,
            None => Link::open(&self.conninfo, limit)?,
        };
        let is_due = link.described.is_none_or(|then| then.elapsed() >= DESCRIBE_PERIOD);
        let server = is_due.then(|| link.describe(limit)).transpose()?;
        let query = Statistics::query(link.version, link.has_wal);
        let statistics: Statistics = link.session.ask(&query, limit)?;
        self.link = Some(link);
        Ok(Reading { server, sample: statistics.sample(uptime()), totals: statistics.totals() })
    }
}

impl Link {
    fn open(conninfo: &Conninfo, limit: Duration) -> Result<Self, Error> {
        let mut session = Session::start(conninfo)?;
        match session.ask(VERSION, limit) {
            Ok(Version { version: ..100_000 }) => Err(Error::TooOld),
            Ok(Version { version }) => {
                Ok(Self { session, version, has_wal: true, described: None })
            }
            Err(Error::Refused(why)) if why.contains("to_jsonb(") => Err(Error::TooOld),
            Err(error) => Err(error),
        }
    }

    fn describe(&mut self, limit: Duration) -> Result<Server, Error> {
        let told: Description = self.session.ask(&Description::query(), limit)?;
        let backend = told.pid_age_s.and_then(|age_s| Backend::find(told.pid, age_s, uptime()));
        // A dump brings a service's roles along to a server of one's own.
        let service = told.service().filter(|_| backend.is_none());
        (self.has_wal, self.described) = (service != Some(AURORA), Some(Instant::now()));
        let memory_limit = backend.as_ref().and_then(Backend::memory_limit);
        // A tunnel or a pooler looks like a neighbour whose processes are hidden.
        let is_unsure = backend.is_none() && told.is_beside_client && service.is_none();
        let is_local = (!is_unsure).then_some(backend.is_some());
        let [data, wal] =
            backend.map(|backend| backend.file_systems(told.folder.as_deref())).unwrap_or_default();
        let info = DatabaseInfo {
            version: Some(self.version),
            settings: told.settings,
            service: service.map(String::from),
            is_local,
            memory_limit,
            ..DatabaseInfo::default()
        };
        Ok(Server { info, data, wal, is_monitor: told.is_monitor })
    }
}
