//! The control thread: it samples, asks each device's governor, and hands out the decisions.
//!
//! It reads only /proc and /sys. Whatever a stall can hold up has a thread of its own.

mod flight;
mod floods;
mod hands;
mod host_fit;
mod log;
mod orders;
mod pacer;
mod pacing;
mod place;
mod reads;
mod start;
mod tenants;
mod ward;
mod worker;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use unstall_collect::{Sampler, Units};
use unstall_core::{Bytes, Rate};
use unstall_diagnose::StallDetector;
use unstall_flood::DiskReport;
use unstall_host::Root;
use unstall_recording::Recorder;
use unstall_text::{duration, printable};
use unstall_timeline::{Deriver, Machine, Tick};
use unstall_tune::Goal;

use self::host_fit::HostFit;
use self::log::Log;
use self::orders::{Order, Orders, Part};
pub use self::place::Only;
use self::place::{Id, Place, Scope};
pub use self::start::{Options, Remote};
use self::ward::Ward;
use self::worker::Worker;
use crate::config::Config;
use crate::law::{Action, Decision, Policy};
use crate::metrics::{Exporter, Snapshot};
use crate::notify::Notifier;
use crate::reads::Reader;
use crate::status::StatusServer;

const PERIOD_IDLE: Duration = Duration::from_secs(1);
const PERIOD_BUSY: Duration = Duration::from_millis(500);
/// From this backlog on, the host is busy.
const BUSY: Bytes = Bytes::mib(8);
/// Nothing announces swap or a changed setting.
const SURVEY_PERIOD: Duration = Duration::from_secs(30);
/// How long the start waits for the pacer, and the end for each thread that has only notes to write.
const PATIENCE: Duration = Duration::from_secs(2);

/// What other threads tell the control thread.
enum Event {
    Surveyed(Result<Vec<Place>>),
    Yielded(Id, Part, String),
    Failed(Id, Part, String),
    HostFailed(String),
    Gone,
    Reported(io::Result<Vec<DiskReport>>),
    /// From the driver with this serial number.
    Alarm(u64),
    /// Who reads this device, if that can be told.
    Looked(Id, Option<Reader>),
    Reloaded(Result<Config>),
    Stop,
}

/// A guard that has started.
pub struct Daemon {
    root: Root,
    options: Options,
    scope: Scope,
    config: Config,
    host_fit: HostFit,
    /// `None` in a dry run, as is `status`.
    pacer: Option<Worker<unstall_flood::Orders>>,
    pacer_failure: Option<String>,
    floods: floods::History,
    units: Units,
    status: Option<StatusServer>,
    /// How many wards there have been.
    serial: u64,
    notifier: Notifier,
    started: Instant,
    sampler: Sampler,
    machine: Arc<Machine>,
    deriver: Deriver,
    stalls: StallDetector,
    wards: Vec<Ward>,
    surveyed: Instant,
    turnover: tenants::Turnover,
    events: (Sender<Event>, Receiver<Event>),
    orders: Arc<Orders>,
    /// `None` in a dry run.
    hands: Option<JoinHandle<Result<()>>>,
    surveyor: Worker<()>,
    readers: Worker<reads::Look>,
    scribe: Worker<(Place, Rate)>,
    recorder: Option<Recorder>,
    exporter: Exporter,
    log: Log,
}

impl Daemon {
    /// Guards until it is stopped, and then puts every setting back.
    pub fn run(mut self) -> Result<()> {
        // Whether floods are paced decides the first cap, and belongs to being ready.
        let patience = Instant::now() + PATIENCE;
        while self.wards.iter().any(Ward::awaits_report) && self.pacer_failure.is_none() {
            match self.events.1.recv_timeout(patience.saturating_duration_since(Instant::now())) {
                Ok(Event::Stop) => return self.finish(),
                Ok(event) => self.handle(event),
                Err(_) => break,
            }
        }
        let mut due = Instant::now() + self.step();
        self.notifier.ready();
        while !self.hands.as_ref().is_some_and(JoinHandle::is_finished) {
            if Instant::now() >= due {
                let period = self.step();
                due = Instant::now() + period;
            }
            match self.events.1.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Event::Stop) => break,
                Ok(event) => self.handle(event),
                Err(_) => {}
            }
        }
        self.finish()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Surveyed(Ok(places)) => {
                let ceilings =
                    |wards: &[Ward]| Vec::from_iter(wards.iter().flat_map(Ward::ceiling));
                let before = ceilings(&self.wards);
                self.adopt(places);
                // A new container may be writing already.
                if ceilings(&self.wards) != before {
                    self.step();
                }
            }
            Event::Surveyed(Err(error)) => self.log.say(format_args!("{error:#}")),
            Event::Yielded(id, part, _)
                if self.ward(&id).is_some_and(|it| it.has_yielded(part)) => {}
            Event::Yielded(id, part, why) => {
                let what = if part == Part::Cap { "cap" } else { "queue" };
                self.log.say(format_args!("{why}, so the {what} is left alone from now on"));
                self.ward(&id).into_iter().for_each(|ward| ward.give_up(part));
            }
            Event::Failed(id, part, why) => {
                self.log.say(format_args!("not done: {why}"));
                self.ward(&id).into_iter().for_each(|ward| ward.missed(part));
            }
            Event::HostFailed(why) => {
                let wait = duration(self.host_fit.fail(self.started.elapsed()));
                self.log.say(format_args!("not done: {why}; trying again in {wait}"));
            }
            Event::Gone => self.survey(),
            Event::Reported(reports) => self.hear_pacer(reports),
            Event::Alarm(serial) => {
                let wards = self.wards.iter_mut().filter(|ward| ward.driver == Some(serial));
                wards.for_each(|ward| ward.is_alarmed = true);
                self.step();
            }
            Event::Looked(id, reader) => {
                if let Some(ward) = self.ward(&id) {
                    ward.reads.hear(reader);
                }
            }
            Event::Reloaded(config) => {
                self.notifier.reloading();
                match config {
                    Ok(config) => self.configure(config),
                    Err(error) => self.log.say(format!("keeping the old configuration: {error:#}")),
                }
                self.notifier.ready();
            }
            Event::Stop => {}
        }
    }

    fn configure(&mut self, config: Config) {
        let outlets = |it: &Config| (it.listen, it.textfile.clone(), it.recording);
        if outlets(&config) != outlets(&self.config) {
            self.log.say("listen, textfile and recording change at the next start");
        }
        self.unfit_host();
        self.config = config;
        self.adopt(self.wards.iter().map(|ward| ward.place.clone()).collect());
        self.log.say("the configuration is reloaded");
    }

    /// Puts the host's limits back, so that the next step fits them to what is there now.
    fn unfit_host(&mut self) {
        if self.host_fit.forget() {
            self.order(Order::Reset);
            self.wards.iter_mut().for_each(Ward::reset);
        }
    }

    fn ward(&mut self, id: &Id) -> Option<&mut Ward> {
        self.wards.iter_mut().find(|ward| ward.place.id == *id)
    }

    fn order(&self, order: Order) {
        if self.hands.is_some() {
            self.orders.give(order);
        }
    }

    fn survey(&mut self) {
        self.surveyed = Instant::now();
        self.surveyor.offer(());
    }

    /// Makes the wards those of `places`.
    fn adopt(&mut self, places: Vec<Place>) {
        let is_gone = |ward: &mut Ward| !places.iter().any(|place| place.id == ward.place.id);
        for ward in self.wards.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.log.say(format_args!(
                "{}: let go: {}",
                ward.name(),
                ward.place.why_gone(&self.root)
            ));
            self.order(Order::Queue(ward.place.id.clone(), None));
            self.order(Order::Cap(ward.place.id, None));
            self.unfit_host();
        }
        for place in places {
            let alone = Policy { cap: false, queue: false, ..Policy::default() };
            let policy = self.config.policy(&self.root, &place.device).unwrap_or(alone);
            let pacing = self.config.pacing(&self.root, &place.device);
            if let Some(ward) = self.ward(&place.id) {
                let told = ward.tenancy();
                (ward.place, ward.policy, ward.pacing) = (place, policy, pacing);
                if let Some(news) = ward.tenancy().filter(|news| Some(news) != told.as_ref()) {
                    let line = format!("{}: {news}", ward.name());
                    self.log.say(line);
                }
                continue;
            }
            self.serial += 1;
            let ward = Ward::new(self.serial, place, policy, pacing);
            self.log.say(ward.introduction());
            self.wards.push(ward);
        }
        self.order(Order::Inspect);
        self.direct_pacer();
    }

    /// Takes one sample and acts on it. Returns the time until the next.
    fn step(&mut self) -> Duration {
        let (sample, timings) = self.sampler.sample_timed();
        let now = self.started.elapsed();
        if !Arc::ptr_eq(&self.machine, self.sampler.machine()) {
            self.machine = self.sampler.machine().clone();
            self.deriver.describe(&self.machine);
            self.survey();
        } else if self.turnover.is_recent(&self.root) || self.surveyed.elapsed() >= SURVEY_PERIOD {
            self.survey();
        }
        if let Some(recorder) = &self.recorder {
            recorder.push_timed(&self.machine, &sample, &timings);
        }
        let tick = self.deriver.push(sample);
        for at in 0..self.wards.len() {
            let bdi = self.wards[at].place.id.bdi(&self.root);
            if self.wards[at].sees_change(&bdi) {
                self.order(Order::Inspect);
            }
            for decision in self.wards[at].step(now, &tick, &bdi, self.options.dry_run) {
                self.carry_out(&self.wards[at], &tick, decision);
            }
        }
        self.fit_host();
        self.direct_pacer();
        self.watch_reads(&tick);
        self.report(&tick);
        self.publish_status(&tick);
        self.notifier.alive();
        if tick.host.backlog() >= Some(BUSY) { PERIOD_BUSY } else { PERIOD_IDLE }
    }

    fn carry_out(&self, ward: &Ward, tick: &Tick, Decision { action, reason }: Decision) {
        self.log.say(format_args!("{}: {reason}{}", ward.name(), self.dry_mark()));
        let id = ward.place.id.clone();
        match action {
            Action::Cap(cap) => self.order(Order::Cap(id, Some(cap))),
            Action::Lift => self.order(Order::Cap(id, None)),
            Action::Shorten(size) => {
                let speed = ward.speed().or_else(|| tick.device(&ward.place.device.name)?.speed);
                self.order(Order::Queue(id, Some((size, speed.unwrap_or_default()))));
            }
            Action::Restore => self.order(Order::Queue(id, None)),
            Action::Remember(_) if self.options.dry_run => {}
            Action::Remember(speed) => {
                self.scribe.offer((ward.place.clone(), speed));
            }
        }
    }

    /// Where no device can be capped alone, all get the limit that suits the slowest.
    fn fit_host(&mut self) {
        if !self.config.host_limits || !self.scope.is_whole_host() {
            return;
        }
        let wards = self.wards.iter().filter(|it| it.policy.cap && !it.place.can_be_capped);
        let slowest = wards.filter_map(|it| Some((it, it.speed()?))).min_by_key(|it| it.1);
        let Some((ward, speed)) = slowest else { return };
        if !self.host_fit.is_due(self.started.elapsed(), speed) {
            return;
        }
        let (name, dry) = (ward.name(), self.dry_mark());
        self.log.say(format!("host: fitting its limits to {name}, the slowest, at {speed}{dry}"));
        let goal = Goal { backlog: ward.policy.backlog, host: true, ..Goal::new(speed) };
        self.order(Order::Host(ward.place.id.clone(), goal));
    }

    fn dry_mark(&self) -> &'static str {
        if self.options.dry_run { " (dry run)" } else { "" }
    }

    /// Counts stalls, and publishes the metrics.
    fn report(&mut self, tick: &Tick) {
        for stall in self.stalls.push(tick) {
            let ward = self.wards.iter_mut().find(|it| it.place.device.name == stall.device);
            let Some(ward) = ward else { continue };
            ward.count(&stall);
            let (device, length) = (printable(&*stall.device), duration(stall.length()));
            self.log.say(format_args!("{device}: a stall of {length} has ended"));
        }
        let mut snapshot = Snapshot { host_limit: tick.host.limit, devices: Vec::new() };
        for ward in &self.wards {
            let name = &ward.place.device.name;
            let is_new = !snapshot.devices.iter().any(|known| known.name == *name);
            let Some(device) = tick.device(name).filter(|_| is_new) else { continue };
            let is_stalled = self.stalls.open().iter().any(|stall| stall.device == *name);
            snapshot.devices.push(ward.metrics(device, is_stalled, self.options.dry_run));
        }
        self.exporter.publish(snapshot);
        self.exporter.take_warning().into_iter().for_each(|line| self.log.say(line));
    }

    fn finish(mut self) -> Result<()> {
        self.notifier.stopping();
        self.dismiss_pacer();
        self.order(Order::Finish);
        let restored = self.hands.map_or(Ok(Ok(())), JoinHandle::join);
        self.scribe.flush(PATIENCE);
        worker::drop_within(PATIENCE, (self.status, self.recorder, self.exporter));
        self.log.say("stopped");
        self.log.flush(PATIENCE);
        restored.map_err(|_| anyhow!("settings may be left changed; run `unstall undo`"))?
    }
}
