//! The one thread that changes settings. The journal or a frozen queue may hold it up for long.

use std::collections::BTreeSet;
use std::sync::mpsc::Sender;

use anyhow::{Result, bail, ensure};
use unstall_core::{Bytes, Rate};
use unstall_host::Root;
use unstall_settings::{Change, Error, Key, Outcome, Plan, Report, Store};
use unstall_tune::{Goal, Queue, Site, advise};

use super::Event;
use super::log::Log;
use super::orders::{Order, Orders, Part};
use super::place::Id;

pub struct Hands {
    root: Root,
    store: Store,
    log: Log,
    events: Sender<Event>,
    held: Vec<Held>,
    /// Orders for these were given before the control thread heard of it.
    yielded: Vec<(Id, Part)>,
    /// Whether putting the host's limits back may have failed, and is to be tried again.
    is_host_overdue: bool,
}

/// Settings that are in the journal.
struct Held {
    id: Id,
    part: Part,
    /// The devices that have them. A stack's queues are those of its disks.
    names: BTreeSet<String>,
    /// Whether putting them back has failed, and is to be tried again.
    is_overdue: bool,
}

fn prefix(part: Part) -> &'static str {
    match part {
        Part::Cap => "bdi/",
        Part::Queue => "queue/",
    }
}

impl Hands {
    pub fn new(root: Root, store: Store, log: Log, events: Sender<Event>) -> Self {
        Self {
            root,
            store,
            log,
            events,
            held: Vec::new(),
            yielded: Vec::new(),
            is_host_overdue: false,
        }
    }

    /// Obeys until it is told to finish.
    pub fn run(mut self, orders: &Orders) -> Result<()> {
        loop {
            let (id, part, result) = match orders.take() {
                Order::Cap(id, Some(cap)) => (id.clone(), Part::Cap, self.cap(&id, cap)),
                Order::Queue(id, Some(size)) => (id.clone(), Part::Queue, self.shorten(&id, size)),
                Order::Host(id, goal) => match self.fit_host(&id, &goal) {
                    Err(error) if !matches!(error.downcast_ref(), Some(Error::Taken { .. })) => {
                        let _ = self.events.send(Event::HostFailed(error.to_string()));
                        continue;
                    }
                    result => (id, Part::Cap, result),
                },
                Order::Cap(id, None) => (id.clone(), Part::Cap, self.release(&id, Part::Cap)),
                Order::Queue(id, None) => (id.clone(), Part::Queue, self.release(&id, Part::Queue)),
                Order::Inspect => {
                    self.inspect();
                    continue;
                }
                Order::Reset => {
                    self.restore_all().unwrap_or_else(|error| self.log.say(error));
                    continue;
                }
                Order::Finish => return self.restore_all(),
            };
            let Err(error) = result else { continue };
            match error.downcast_ref() {
                Some(Error::Taken { .. }) => self.give_up(id, part, error.to_string()),
                Some(Error::Gone(_)) => drop(self.events.send(Event::Gone)),
                _ => drop(self.events.send(Event::Failed(id, part, error.to_string()))),
            }
        }
    }

    /// Puts back whatever the journal holds, from this run or from one that was killed.
    pub fn restore_all(&mut self) -> Result<()> {
        self.held.clear();
        self.is_host_overdue = true;
        let report = self.store.undo()?;
        self.conclude(&report)
    }

    /// Logs what an undo that took in the host's limits has put back.
    fn conclude(&mut self, report: &Report) -> Result<()> {
        self.is_host_overdue = !report.is_complete();
        for item in report.items.iter().filter(|it| it.outcome == Outcome::Restored) {
            let device = item.device.as_deref().unwrap_or("host");
            let original = item.original.as_deref().unwrap_or_default();
            self.log.say(format_args!("{device}: {} is back at {original}", item.name));
        }
        complete(report)
    }

    fn holds(&self, id: &Id, part: Part) -> bool {
        self.held.iter().any(|it| it.id == *id && it.part == part)
    }

    fn cap(&mut self, id: &Id, cap: Bytes) -> Result<()> {
        if !self.holds(id, Part::Cap) && id.bdi(&self.root).max_ratio.is_some_and(|it| it < 100) {
            bail!(Error::Taken { setting: id.name.clone(), why: "it has a cap already" });
        }
        let change = |path: &str, value: u64| Change {
            key: Key::Device {
                identity: id.identity.clone(),
                name: id.name.clone(),
                path: path.into(),
            },
            now: String::new(),
            proposed: value.to_string(),
            why: String::new(),
            cost: String::new(),
        };
        let changes = vec![change("bdi/max_bytes", cap.0), change("bdi/strict_limit", 1)];
        self.apply(id, Part::Cap, Plan { changes })
    }

    fn shorten(&mut self, id: &Id, (size, speed): (Queue, Rate)) -> Result<()> {
        let mut plan = size.plan(&self.site(id)?, speed)?;
        // Two file systems with a backing device each can share a disk. The first keeps its queue.
        let others = || self.held.iter().filter(|it| it.part == Part::Queue && it.id != *id);
        plan.changes.retain(|change| match &change.key {
            Key::Device { name, .. } => !others().any(|it| it.names.contains(name)),
            Key::Sysctl(_) => false,
        });
        self.apply(id, Part::Queue, plan)
    }

    fn fit_host(&mut self, id: &Id, goal: &Goal) -> Result<()> {
        let mut plan = advise(&self.site(id)?, goal).plan;
        plan.changes.retain(|change| matches!(change.key, Key::Sysctl(_)));
        for Change { key, proposed, why, .. } in &plan.changes {
            self.log.say(format_args!("host: {key} = {proposed}: {why}"));
        }
        self.apply(id, Part::Cap, plan)?;
        self.is_host_overdue = false;
        Ok(())
    }

    /// Read afresh: swap or another user of the disk may have come since the last survey.
    fn site(&self, id: &Id) -> Result<Site> {
        let mut found = None;
        Site::each(&self.root, |site| {
            if Id::of(&site) == *id {
                found = Some(site);
            }
        })?;
        Ok(found.ok_or_else(|| Error::Gone(id.name.clone()))?)
    }

    fn apply(&mut self, id: &Id, part: Part, plan: Plan) -> Result<()> {
        if self.yielded.contains(&(id.clone(), part)) {
            // A ward that is new since a remount has not heard of it.
            let why = format!("{}: someone else has set it", id.name);
            let _ = self.events.send(Event::Yielded(id.clone(), part, why));
            return Ok(());
        }
        if plan.changes.is_empty() {
            return Ok(());
        }
        self.store.apply(&plan, false)?;
        let mut names = self.forget(id, part);
        names.extend(plan.changes.into_iter().filter_map(|change| match change.key {
            Key::Device { name, .. } => Some(name),
            Key::Sysctl(_) => None,
        }));
        self.held.push(Held { id: id.clone(), part, names, is_overdue: false });
        Ok(())
    }

    fn forget(&mut self, id: &Id, part: Part) -> BTreeSet<String> {
        let at = self.held.iter().position(|it| it.id == *id && it.part == part);
        at.map(|at| self.held.swap_remove(at).names).unwrap_or_default()
    }

    fn release(&mut self, id: &Id, part: Part) -> Result<()> {
        let names = self.forget(id, part);
        let result = self.undo_each(id, part, &names);
        if result.is_err() {
            self.held.push(Held { id: id.clone(), part, names, is_overdue: true });
        }
        result
    }

    fn undo_each(&mut self, id: &Id, part: Part, names: &BTreeSet<String>) -> Result<()> {
        for name in names {
            // The name has passed to a successor, whose settings are not these.
            if self.held.iter().any(|it| it.part == part && it.names.contains(name)) {
                continue;
            }
            let report = self.store.undo_part(name, prefix(part))?;
            complete(&report)?;
            if let Some(item) = report.items.iter().find(|it| it.outcome == Outcome::Changed) {
                self.note_yield(id.clone(), part, changed(name, &item.name));
            }
        }
        Ok(())
    }

    fn inspect(&mut self) {
        let overdue = self.held.iter().filter(|it| it.is_overdue);
        for (id, part) in overdue.map(|it| (it.id.clone(), it.part)).collect::<Vec<_>>() {
            // The first failure was logged.
            let _ = self.release(&id, part);
        }
        if self.is_host_overdue
            && let Ok(report) = self.store.undo_host()
        {
            // The first failure was logged, and only success is news.
            let _ = self.conclude(&report);
        }
        self.yielded.retain(|(id, _)| id.is_present(&self.root));
        for item in self.store.pending().items.iter().filter(|it| it.outcome == Outcome::Changed) {
            let Some(name) = &item.device else { continue };
            let has =
                |it: &&Held| it.names.contains(name) && item.name.starts_with(prefix(it.part));
            if let Some(held) = self.held.iter().find(has) {
                self.give_up(held.id.clone(), held.part, changed(name, &item.name));
            }
        }
    }

    fn give_up(&mut self, id: Id, part: Part, why: String) {
        if let Err(error) = self.release(&id, part) {
            self.log.say(error);
        }
        self.note_yield(id, part, why);
    }

    fn note_yield(&mut self, id: Id, part: Part, why: String) {
        if !self.yielded.contains(&(id.clone(), part)) {
            self.yielded.push((id.clone(), part));
            let _ = self.events.send(Event::Yielded(id, part, why));
        }
    }
}

fn changed(device: &str, setting: &str) -> String {
    format!("{device} {setting}: someone else has changed it")
}

fn complete(report: &Report) -> Result<()> {
    let errors = report.items.iter().filter_map(|item| match &item.outcome {
        Outcome::Failed { error } => Some(error.as_str()),
        _ => None,
    });
    let errors = errors.collect::<Vec<_>>().join("; ");
    ensure!(errors.is_empty(), "cannot restore {errors}; `unstall undo` tries again");
    Ok(())
}
