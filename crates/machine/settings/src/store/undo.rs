//! Putting values back, and deciding which to leave alone.

use super::Store;
use crate::journal::{Entry, Live};
use crate::knobs::{Setting, Value};
use crate::{Item, Outcome, Report, Result};

/// An entry, the value found, and what is to become of it.
struct Verdict {
    entry: Entry,
    found: Option<Value>,
    outcome: Outcome,
}

impl Verdict {
    /// Nothing is said of a value that is as it was, or that has gone with its scheduler.
    fn item(&self) -> Option<Item> {
        let Entry { old, ours, .. } = &self.entry;
        let is_quiet = match self.outcome {
            Outcome::Failed { .. } => false,
            Outcome::Gone => ours.as_ref().is_none_or(|ours| *ours == old.value),
            _ => self.found.as_ref().map_or(old.is_tunable(), |found| *found == old.value),
        };
        (!is_quiet).then(|| Item::setting(old, self.found.as_ref(), self.outcome.clone()))
    }
}

impl Store {
    /// What [`undo`](Self::undo) would do. Nothing changes.
    pub fn pending(&self) -> Report {
        let mut entries = self.live.entries.clone();
        for step in &self.live.unsettled {
            match entries.iter_mut().find(|entry| entry.old.shares_state(&step.old)) {
                Some(entry) if entry.ours == entry.old.state(&*self.system) => {}
                Some(entry) => (entry.ours, entry.unsure) = (step.ours.clone(), step.unsure),
                None => entries.push(step.clone()),
            }
        }
        let values = self.judge(entries).iter().filter_map(Verdict::item).collect();
        Report { items: [values, self.file_items(), self.still_live()].concat() }
    }

    /// Puts back every value and removes the persisted files, but for what others have changed.
    ///
    /// What fails stays in the journal, for another try. What is left alone is reported once.
    pub fn undo(&mut self) -> Result<Report> {
        let (files, still_live) = (self.file_items(), self.still_live());
        // The files are dealt with below, whatever a killed run meant to do with them.
        self.live.unsettled_files = None;
        let (verdicts, mut items) = self.choose(|_| true)?;
        // Files go first, or udev could set a value again just after it was restored.
        let files = self.remove_files(files);
        self.restore(&verdicts, &mut items)?;
        Ok(Report { items: [items, files, still_live].concat() })
    }

    /// Undoes the live values of the disk or bdi called `name` whose names start with `prefix`,
    /// such as `queue/`, and no others.
    pub fn undo_part(&mut self, name: &str, prefix: &str) -> Result<Report> {
        let is_chosen = |it: &Setting| {
            it.device.as_ref().is_some_and(|it| it.name == name)
                && it.value.name.starts_with(prefix)
        };
        self.undo_chosen(is_chosen)
    }

    /// Undoes the live values of the host, and no others.
    #[doc(hidden)]
    pub fn undo_host(&mut self) -> Result<Report> {
        self.undo_chosen(|it| it.device.is_none())
    }

    fn undo_chosen(&mut self, is_chosen: impl Fn(&Setting) -> bool) -> Result<Report> {
        let (verdicts, mut items) = self.choose(is_chosen)?;
        self.restore(&verdicts, &mut items)?;
        Ok(Report { items })
    }

    /// Ends what a killed run began, then makes the chosen entries that are still ours unsettled.
    fn choose(&mut self, chosen: impl Fn(&Setting) -> bool) -> Result<(Vec<Verdict>, Vec<Item>)> {
        let mut items = self.settle()?;
        // Failures have become entries, and get another try.
        items.retain(|item| !matches!(item.outcome, Outcome::Failed { .. }));
        let (mine, entries) = self.live.entries.iter().cloned().partition(|it| chosen(&it.old));
        let verdicts = self.judge(mine);
        let ours = verdicts.iter().filter(|it| it.outcome == Outcome::Restored);
        let changing: Vec<_> = ours.clone().filter(|it| it.item().is_some()).collect();
        let unsettled = ours.map(|Verdict { entry: Entry { old, .. }, found, .. }| Entry {
            old: old.clone(),
            ours: found.clone(),
            unsure: old.is_roundabout() || changing.iter().any(|it| it.entry.old.resets(old)),
        });
        let live = Live { entries, unsettled: unsettled.collect(), unsettled_files: None };
        if live != self.live && self.save(live.clone(), self.owner == super::Owner::Tune).is_err() {
            // A full disk is no reason to keep the settings: restoring them needs no space.
            self.live = live;
        }
        Ok((verdicts, items))
    }

    fn restore(&mut self, verdicts: &[Verdict], items: &mut Vec<Item>) -> Result<()> {
        let is_same = |a: &Item, b: &Item| (&a.device, &a.name) == (&b.device, &b.name);
        let mut problems = self.settle()?;
        problems.retain(|item| item.outcome != Outcome::Restored);
        for item in verdicts.iter().filter_map(Verdict::item).chain(problems) {
            items.retain(|other| other.outcome == Outcome::Gone || !is_same(other, &item));
            items.push(item);
        }
        Ok(())
    }

    /// Writes the unsettled values.
    pub(super) fn settle(&mut self) -> Result<Vec<Item>> {
        if self.live.unsettled.is_empty() && self.live.unsettled_files.is_none() {
            return Ok(Vec::new());
        }
        let files = self.live.unsettled_files.clone().map(|settings| self.set_files(settings));
        let system = &*self.system;
        let mut verdicts = self.judge(self.live.unsettled.clone());
        let mut entries = self.live.entries.clone();
        let mut failed: Vec<Setting> = Vec::new();
        for verdict in verdicts.iter_mut().filter(|it| it.outcome == Outcome::Restored) {
            let old = &verdict.entry.old;
            let is_done = old.state(system).map_or(old.is_tunable(), |now| now == old.value);
            // The next try at a scheduler will reset what follows it, so that must stay on record.
            let error = match failed.iter().find(|leader| leader.resets(old)) {
                Some(leader) => Some(format!("{leader} must be restored first")),
                None if is_done => None,
                None => old.write(system).err().map(|error| error.to_string()),
            };
            if let Some(error) = error {
                failed.push(old.clone());
                verdict.outcome = Outcome::Failed { error };
                let ours = old.state(system);
                match entries.iter_mut().find(|entry| entry.old.shares_state(old)) {
                    Some(entry) => entry.ours = ours,
                    None => entries.push(Entry { old: old.clone(), ours, unsure: false }),
                }
            }
        }
        files.transpose()?;
        self.save(Live { entries, ..Live::default() }, false)?;
        Ok(verdicts.iter().filter_map(Verdict::item).collect())
    }

    /// Which entries may be restored, in the order to write them.
    fn judge(&self, mut entries: Vec<Entry>) -> Vec<Verdict> {
        entries.sort_by_key(|entry| entry.old.rank());
        let alone = |entry: Entry| {
            if !entry.old.is_present(&*self.system) {
                return Verdict { entry, found: None, outcome: Outcome::Gone };
            }
            let found = entry.old.state(&*self.system);
            let is_ours = entry.unsure
                || found == entry.ours
                || found.as_ref() == Some(&entry.old.value)
                || self.is_from_files(&entry.old);
            let outcome = if is_ours { Outcome::Restored } else { Outcome::Changed };
            Verdict { entry, found, outcome }
        };
        let mut verdicts: Vec<_> = entries.into_iter().map(alone).collect();
        // A queue's length means nothing under another's scheduler, and putting the scheduler back
        // would wipe another's length. So one foreign change holds back all that goes with it.
        let mut held: Vec<(Setting, String)> = Vec::new();
        for it in verdicts.iter().filter(|it| it.outcome == Outcome::Changed) {
            let changed = &it.entry.old;
            let moves = |it: &&Verdict| it.found.as_ref() != Some(&it.entry.old.value);
            let leader = verdicts.iter().filter(moves).find(|it| it.entry.old.resets(changed));
            let leader = leader.map_or(changed, |it| &it.entry.old);
            held.push((leader.clone(), changed.value.name.clone()));
        }
        for it in verdicts.iter_mut().filter(|it| it.outcome == Outcome::Restored) {
            let old = &it.entry.old;
            if let Some((_, to)) = held.iter().find(|(by, _)| by == old || by.resets(old)) {
                it.outcome = Outcome::Tied { to: to.clone() };
            }
        }
        verdicts
    }
}
