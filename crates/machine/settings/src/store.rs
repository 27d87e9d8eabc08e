//! The journal in use: applying plans, and what applying and undoing share.
//!
//! Before anything is written, the values that would end the run cleanly are stored as *unsettled*:
//! for an apply, those just before it, and for an undo, the originals. Whoever comes next after a
//! kill writes them. So an apply rolls back and an undo rolls forward, by the same code.
//!
//! That takes only a write, since a power cut ends the kernel's values together with the page cache.
//! The record of the persisted files outlives a boot, and is synced before they change. `tune` also
//! syncs a setting's first old value. The guard never syncs its journal.

mod caps;
mod files;
mod undo;

use std::path::{Path, PathBuf};

use unstall_host::Root;

pub use self::files::can_persist;
use crate::folder::{self, Lock};
use crate::journal::{Entry, Kept, Live, Record};
use crate::knobs::{MAX_BYTES, Setting, is_word};
use crate::system::System;
use crate::{Applied, Error, Plan, Result};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Who changes settings. Each has its own journal and lock, and keeps off the other's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// `tune` and `undo`.
    Tune,
    /// The daemon. It never overwrites a value that somebody else has changed since it set it.
    Guard,
}

impl Owner {
    fn name(self) -> &'static str {
        match self {
            Self::Tune => "tune",
            Self::Guard => "guard",
        }
    }
}

/// One owner's journal, locked against a second run.
pub struct Store {
    system: Box<dyn System>,
    root: Root,
    folder: PathBuf,
    owner: Owner,
    boot: String,
    live: Live,
    kept: Kept,
    _lock: Option<Lock>,
}

impl Store {
    /// Opens the journal in `state_dir`, which is created if need be. No setting changes.
    pub fn lock(root: &Root, state_dir: &Path, owner: Owner) -> Result<Self> {
        let folder = folder::trusted(state_dir)?;
        let lock = Lock::take(&folder.join(format!("{}.lock", owner.name())), false)?;
        let store = Self::open(Box::new(root.clone()), root, &folder, owner)?;
        folder::check_file(&store.live_file(owner))?;
        folder::check_file(&store.kept_file())?;
        // The values of earlier boots ended with them.
        let prefix = format!("{}.boot-", owner.name());
        for name in Root::at(&folder).names("") {
            if name.starts_with(&prefix) && !name.contains(&store.boot) {
                let _ = std::fs::remove_file(folder.join(name));
            }
        }
        Ok(Self { _lock: Some(lock), ..store })
    }

    pub(crate) fn open(
        system: Box<dyn System>,
        root: &Root,
        folder: &Path,
        owner: Owner,
    ) -> Result<Self> {
        let boot = system.read(BOOT_ID).map(|id| id.trim().to_owned());
        let boot = boot.filter(|id| is_word(id, "-"));
        let boot = boot.ok_or_else(|| Error::damaged(&root.join(BOOT_ID), "it names no boot"))?;
        let (root, folder, live, kept) =
            (root.clone(), folder.to_owned(), Live::default(), Kept::default());
        let mut store = Self { system, root, folder, owner, boot, live, kept, _lock: None };
        store.live = store.load(&store.live_file(owner))?;
        store.kept = store.load(&store.kept_file())?;
        Ok(store)
    }

    /// Makes all of the plan's changes and reads them back, or makes none. With `persist`, they
    /// are also added to the files that repeat them after a reboot or a replug. If the plan
    /// moves the host's limit, the caps of earlier plans keep their size.
    ///
    /// A setting keeps the first old value that was journalled for it. Only `persist`, and `tune`'s
    /// first change of a setting, wait for the journal to reach its disk.
    pub fn apply(&mut self, plan: &Plan, persist: bool) -> Result<Applied> {
        let settings = Setting::all_of(plan)?;
        if persist {
            can_persist(plan)?;
            self.check_files()?;
        }
        self.begin(&settings, persist)?;
        self.finish(&settings, persist).map_err(|error| self.roll_back(error))
    }

    /// Applies a plan until [`revert`](Self::revert), or the next trial, apply or undo.
    pub fn trial(&mut self, plan: &Plan) -> Result<()> {
        self.begin(&Setting::all_of(plan)?, false)?;
        self.save(self.live.clone(), false).map_err(|error| self.roll_back(error))
    }

    /// Returns to the state before a trial, or a run that was killed. Earlier tuning stays.
    pub fn revert(&mut self) -> Result<()> {
        for item in self.settle()? {
            if let crate::Outcome::Failed { error } = item.outcome {
                return Err(Error::refused("cannot go back", error));
            }
        }
        Ok(())
    }

    /// Journals the present values, then writes the new ones.
    fn begin(&mut self, settings: &[Setting], persist: bool) -> Result<()> {
        self.revert()?;
        let settings = &self.with_earlier_caps(settings)?;
        let unsettled = self.prepare(settings)?;
        // The guard acts in the middle of a stall, perhaps of the disk that holds the journal.
        let is_first = unsettled.iter().any(|step| self.entry(&step.old).is_none());
        let durable = persist || (is_first && self.owner == Owner::Tune);
        let unsettled_files = persist.then(|| self.kept.settings.clone());
        self.save(Live { unsettled, unsettled_files, ..self.live.clone() }, durable)?;

        let system = &*self.system;
        let written = settings.iter().try_for_each(|it| match it.state(system) {
            Some(now) if now == it.value => Ok(()),
            _ => it.write(system),
        });
        let written = written.and_then(|()| settings.iter().try_for_each(|it| it.verify(system)));
        for step in &mut self.live.unsettled {
            (step.ours, step.unsure) = (step.old.state(system), false);
        }
        written.map_err(|error| self.roll_back(error))
    }

    /// The present value of all that `settings` change or reset.
    fn prepare(&self, settings: &[Setting]) -> Result<Vec<Entry>> {
        let system = &*self.system;
        let mut steps: Vec<Entry> = Vec::new();
        for setting in settings {
            if !setting.is_present(system) {
                return Err(setting.gone());
            }
            let old = setting.read(system).and_then(|_| setting.state(system));
            let old = old.ok_or_else(|| Error::refused(setting, "no such setting here"))?;
            if old != setting.value {
                let followers = setting.followers(system).into_iter();
                steps.extend(followers.map(|old| Entry { old, ours: None, unsure: true }));
            }
            if !steps.iter().any(|step| step.old.shares_state(setting)) {
                let is_converted = old.name != setting.value.name && setting.device.is_some();
                let unsure =
                    is_converted || setting.value.name == MAX_BYTES || setting.is_roundabout();
                let ours = Some(setting.value.clone());
                steps.push(Entry { old: setting.with(old), ours, unsure });
            }
        }
        self.check_free(&steps)?;
        Ok(steps)
    }

    fn check_free(&self, steps: &[Entry]) -> Result<()> {
        let (other, why) = match self.owner {
            Owner::Tune => {
                (Owner::Guard, "`unstall guard` has set it; stop that and run `unstall undo`")
            }
            Owner::Guard => (Owner::Tune, "`unstall tune` has set it"),
        };
        let theirs: Live = self.load(&self.live_file(other))?;
        for Entry { old: now, .. } in steps {
            let taken = |why| Err(Error::Taken { setting: now.to_string(), why });
            // The guard may want any setting of its devices at any moment.
            let is_whole = other == Owner::Guard && now.device.is_some();
            let clashes =
                |it: &Entry| it.old.shares_state(now) || (is_whole && it.old.shares_device(now));
            if theirs.entries.iter().chain(&theirs.unsettled).any(clashes) {
                return taken(why);
            }
            let is_changed = self.entry(now).is_some_and(|it| it.ours.as_ref() != Some(&now.value));
            if is_changed && self.owner == Owner::Guard {
                return taken("someone else has changed it");
            }
        }
        Ok(())
    }

    /// Writes the files, and turns the unsettled values into entries.
    fn finish(&mut self, settings: &[Setting], persist: bool) -> Result<Applied> {
        let mut entries = self.live.entries.clone();
        // A daemon sees many devices come and go.
        entries.retain(|it| self.owner == Owner::Tune || it.old.is_present(&*self.system));
        for step in &self.live.unsettled {
            match entries.iter_mut().find(|entry| entry.old.shares_state(&step.old)) {
                // Somebody has set it since, and theirs is the value to go back to.
                Some(entry) if entry.ours.as_ref().is_some_and(|ours| *ours != step.old.value) => {
                    *entry = step.clone()
                }
                Some(entry) => entry.ours = step.ours.clone(),
                None => entries.push(step.clone()),
            }
        }
        let files = if persist { self.persist(settings, &entries)? } else { Vec::new() };
        self.save(Live { entries, ..Live::default() }, persist)?;
        Ok(Applied { files })
    }

    fn roll_back(&mut self, error: Error) -> Error {
        // What was read back helps a later run, but going back must not depend on a full disk.
        let _ = self.save(self.live.clone(), false);
        match self.revert() {
            Ok(()) => error,
            Err(_) => Error::Stranded(Box::new(error)),
        }
    }

    fn entry(&self, setting: &Setting) -> Option<&Entry> {
        self.live.entries.iter().find(|entry| entry.old.shares_state(setting))
    }

    /// The boot is in the name, so a file that a power cut has damaged is never read.
    fn live_file(&self, owner: Owner) -> PathBuf {
        self.folder.join(format!("{}.boot-{}.json", owner.name(), self.boot))
    }

    fn kept_file(&self) -> PathBuf {
        self.folder.join(format!("{}.persisted.json", self.owner.name()))
    }

    fn load<T: Record>(&self, file: &Path) -> Result<T> {
        T::decode(file, self.system.load(file).map_err(Error::io(file))?)
    }

    fn put<T: Record + PartialEq>(&self, file: &Path, record: &T, durable: bool) -> Result<()> {
        let text = (*record != T::default()).then(|| record.encode(file)).transpose()?;
        self.system.save(file, text.as_deref(), durable).map_err(Error::io(file))
    }

    fn save(&mut self, live: Live, durable: bool) -> Result<()> {
        self.put(&self.live_file(self.owner), &live, durable)?;
        self.live = live;
        Ok(())
    }
}
