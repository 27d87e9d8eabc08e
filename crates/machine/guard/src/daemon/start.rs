//! Starting the guard's threads, and talking to it from outside.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use unstall_collect::{Sampler, Units};
use unstall_core::Rate;
use unstall_host::Root;
use unstall_recording::{Output, Recorder};
use unstall_settings::{Error, Owner, Store, speeds};
use unstall_text::printable;
use unstall_timeline::Deriver;

use super::hands::Hands;
use super::log::Log;
use super::orders::Orders;
use super::place::{Only, Place, Scope};
use super::worker::Worker;
use super::{Daemon, Event, flight, pacer};
use crate::config::Config;
use crate::metrics::Exporter;
use crate::notify::Notifier;
use crate::status::StatusServer;

const SPEEDS_WAITING_MAX: usize = 64;

/// What the command line says.
#[derive(Clone, Debug)]
pub struct Options {
    /// The devices that may change; all, if empty.
    pub only: Vec<Only>,
    /// The configuration, if not the usual one.
    pub config: Option<PathBuf>,
    /// Where to serve metrics, whatever the configuration says.
    pub listen: Option<SocketAddr>,
    /// Whether decisions are only logged.
    pub dry_run: bool,
    /// The folder for the journal, the speeds and the flight recording.
    pub state_dir: PathBuf,
}

/// Controls a running guard from another thread.
pub struct Remote {
    events: Sender<Event>,
    config: Option<PathBuf>,
}

impl Remote {
    /// Has it put everything back and end.
    pub fn stop(&self) {
        let _ = self.events.send(Event::Stop);
    }

    /// Reads the configuration again, on the calling thread.
    pub fn reload(&self) {
        let _ = self.events.send(Event::Reloaded(Config::load(self.config.as_deref())));
    }
}

impl Daemon {
    /// Binds the paths, and takes back what a killed guard has left. Nothing else changes yet.
    ///
    /// Floods are paced by a child process, which is the `unstall` that `PATH` leads to.
    pub fn start(root: Root, options: Options) -> Result<Self> {
        Self::start_with(root, options, "unstall".into())
    }

    /// The same, with `program` as the `unstall` command.
    #[doc(hidden)]
    pub fn start_with(root: Root, options: Options, program: PathBuf) -> Result<Self> {
        let config = Config::load(options.config.as_deref())?;
        let scope = Scope::bind(&root, &options.only)?;
        let store = (!options.dry_run).then(|| lock(&root, &options.state_dir)).transpose()?;
        let textfile = config.textfile.clone().filter(|_| !options.dry_run);
        let exporter = Exporter::start(options.listen.or(config.listen), textfile)?;
        let places = scope.survey(&root, &options.state_dir)?;
        let (log, events, orders) = (Log::start()?, mpsc::channel(), Arc::<Orders>::default());
        if let Some(address) = exporter.address() {
            log.say(format_args!("serving metrics on {address}"));
        }
        let status = store.as_ref().and_then(|_| {
            let server = StatusServer::start(&options.state_dir);
            server
                .map_err(|error| log.say(format_args!("`unstall status` will not work: {error}")))
                .ok()
        });
        let may_pace = !options.dry_run && root.is_live();
        let pacer = may_pace.then(|| pacer::start(program, events.0.clone())).transpose()?;
        let hands = store.map(|store| {
            let mut hands = Hands::new(root.clone(), store, log.clone(), events.0.clone());
            hands.restore_all().unwrap_or_else(|error| log.say(error));
            let orders = orders.clone();
            thread::Builder::new().name("hands".into()).spawn(move || hands.run(&orders))
        });
        let surveyor = {
            let (root, scope, folder) = (root.clone(), scope.clone(), options.state_dir.clone());
            let events = events.0.clone();
            move |()| drop(events.send(Event::Surveyed(scope.survey(&root, &folder))))
        };
        let scribe = {
            let (root, log, folder) = (root.clone(), log.clone(), options.state_dir.clone());
            move |(place, speed): (Place, Rate)| {
                // What was measured under its name may have been its successor.
                if place.id.is_present(&root)
                    && let Err(error) = speeds::remember(&folder, &place.filed_as, speed)
                {
                    log.say(format_args!("cannot remember a speed: {error}"));
                }
            }
        };
        let sampler = Sampler::new(root.clone(), unstall_collect::Options::default());
        let (machine, mut deriver) = (sampler.machine().clone(), Deriver::default());
        deriver.describe(&machine);
        let mut daemon = Self {
            hands: hands.transpose()?,
            surveyor: Worker::start("places", 1, surveyor)?,
            readers: super::reads::start(root.clone(), events.0.clone())?,
            scribe: Worker::start("speeds", SPEEDS_WAITING_MAX, scribe)?,
            started: Instant::now(),
            surveyed: Instant::now(),
            turnover: Default::default(),
            stalls: Default::default(),
            wards: Vec::new(),
            recorder: None,
            host_fit: Default::default(),
            pacer,
            pacer_failure: None,
            floods: Default::default(),
            units: Units::new(root.clone()),
            status,
            serial: 0,
            notifier: Notifier::from_env(),
            config,
            root,
            options,
            scope,
            sampler,
            machine,
            deriver,
            events,
            orders,
            exporter,
            log,
        };
        daemon.record();
        daemon.adopt(places);
        Ok(daemon)
    }

    /// For a signal's handler.
    pub fn remote(&self) -> Remote {
        Remote { events: self.events.0.clone(), config: self.options.config.clone() }
    }

    /// Starts the flight recording. Guarding goes on without one.
    fn record(&mut self) {
        if self.options.dry_run || !self.config.recording {
            return;
        }
        let path = flight::default_path(&self.machine, &self.options.state_dir);
        let failure = format!("cannot record to {}", printable(&path));
        let (log, prefix) = (self.log.clone(), failure.clone());
        let start = || {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            let output = Output::open(&path, Some(flight::SIZE_MAX))?;
            anyhow::Ok(Recorder::start(output, move |error| log.say(format!("{prefix}: {error}")))?)
        };
        match start() {
            Ok(recorder) => self.recorder = Some(recorder),
            Err(error) => self.log.say(format_args!("{failure}: {error}")),
        }
    }
}

fn lock(root: &Root, state_dir: &Path) -> Result<Store> {
    let is_allowed = !root.is_live() || rustix::process::geteuid().is_root();
    ensure!(is_allowed, "guard takes root; --dry-run shows what it would do");
    match Store::lock(root, state_dir, Owner::Guard) {
        Err(Error::Busy) => anyhow::bail!("a guard is running on {} already", printable(state_dir)),
        store => store.context("cannot open the journal"),
    }
}
