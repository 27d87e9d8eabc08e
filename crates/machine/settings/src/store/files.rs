//! The files that repeat a plan after a reboot or a replug.
//!
//! A file is only ever created, rewritten from checked settings, or removed. No text from a journal
//! reaches /etc, and a file that holds anything else than unstall wrote is never touched.

use std::path::{Path, PathBuf};

use unstall_text::printable;

use super::{Owner, Store};
use crate::journal::{Entry, Kept, Persisted};
use crate::knobs::{Device, Setting};
use crate::render::{SYSCTL_FILE, persisted};
use crate::{Error, Format, Item, Outcome, Plan, Result, udev};

const FILES: [(&str, Format); 2] =
    [(SYSCTL_FILE, Format::Sysctl), ("etc/udev/rules.d/99-unstall.rules", Format::Udev)];

/// Refuses a plan for a device that could not be recognised after a reboot.
pub fn can_persist(plan: &Plan) -> Result<()> {
    let settings = Setting::all_of(plan)?;
    let mut of_devices = settings.iter().filter(|setting| setting.device.is_some());
    of_devices.try_for_each(|setting| udev::rule(setting).map(drop))
}

impl Store {
    /// Whether the file exists, and if so whether unstall wrote it.
    fn is_our_file(&self, path: &Path) -> Result<Option<bool>> {
        match self.system.load(path) {
            Ok(text) => Ok(text.map(|text| self.kept.texts.contains(&text))),
            Err(_) if path.is_symlink() => Ok(Some(false)),
            Err(cause) => Err(Error::io(path)(cause)),
        }
    }

    pub(super) fn check_files(&self) -> Result<()> {
        if self.owner == Owner::Guard {
            return Err(Error::refused("guard", "its settings last only while it runs"));
        }
        for (file, _) in FILES {
            let path = self.root.join(file);
            if self.is_our_file(&path)? == Some(false) {
                return Err(Error::ForeignFile(printable(path)));
            }
        }
        Ok(())
    }

    /// Adds `settings` to the files, and returns those that exist.
    pub(super) fn persist(&mut self, settings: &[Setting], live: &[Entry]) -> Result<Vec<PathBuf>> {
        let mut all = self.kept.settings.clone();
        for setting in settings {
            let entry = live.iter().find(|entry| entry.old.shares_state(setting));
            if let Some(known) = all.iter_mut().find(|it| is_same_line(&it.setting, setting)) {
                known.setting.value = setting.value.clone();
            } else if let Some(entry) = entry {
                let (before, boot) = (entry.old.value.clone(), self.boot.clone());
                all.push(Persisted { setting: setting.clone(), before, boot, limit_bytes: None });
            }
        }
        self.fit_to_next_boot(&mut all, live)?;
        self.set_files(all)
    }

    /// Makes the files hold exactly `settings`. Repeating it after a kill finishes it.
    pub(super) fn set_files(&mut self, settings: Vec<Persisted>) -> Result<Vec<PathBuf>> {
        let texts = FILES.map(|(_, format)| persisted(&settings, format));
        let done = Kept { settings, texts: texts.iter().flatten().cloned().collect() };
        if !done.texts.iter().all(|text| self.kept.texts.contains(text)) {
            let texts = [&self.kept.texts[..], &done.texts].concat();
            self.keep(Kept { texts, ..done.clone() })?;
        }
        let mut written = Vec::new();
        for ((file, _), text) in FILES.iter().zip(texts) {
            let path = self.root.join(file);
            if self.set_file(&path, text.as_deref())? {
                written.extend(text.map(|_| path));
            }
        }
        self.keep(done).map(|()| written)
    }

    /// Replaces or removes one file. False if it is somebody else's.
    fn set_file(&self, path: &Path, text: Option<&str>) -> Result<bool> {
        if self.is_our_file(path)? == Some(false) {
            return Ok(false);
        }
        self.system.save(path, text, true).map_err(Error::io(path)).map(|()| true)
    }

    /// Removes each file that can be removed, and corrects the `expected` items for the others.
    /// The record of them stays until none has failed.
    pub(super) fn remove_files(&mut self, expected: Vec<Item>) -> Vec<Item> {
        let mut items = expected;
        if self.kept == Kept::default() {
            return items;
        }
        let paths = FILES.iter().map(|(file, _)| self.root.join(file));
        let mut failures: Vec<_> =
            paths.filter_map(|path| Some((self.set_file(&path, None).err()?, path))).collect();
        if failures.is_empty() {
            failures.extend(self.keep(Kept::default()).err().map(|it| (it, self.kept_file())));
        }
        for (error, path) in failures {
            let failed = Item::file(&path, Outcome::Failed { error: error.to_string() });
            match items.iter_mut().find(|item| item.name == failed.name) {
                Some(item) => *item = failed,
                None => items.push(failed),
            }
        }
        items
    }

    fn keep(&mut self, kept: Kept) -> Result<()> {
        self.put(&self.kept_file(), &kept, true)?;
        self.kept = kept;
        Ok(())
    }

    /// What removing the files would do.
    pub(super) fn file_items(&self) -> Vec<Item> {
        let item = |&(file, format): &(&str, Format)| {
            let path = self.root.join(file);
            let expected = persisted(&self.kept.settings, format);
            let outcome = match self.is_our_file(&path) {
                Ok(Some(true)) => Outcome::Removed,
                Ok(Some(false)) if expected.is_some() => Outcome::Changed,
                Ok(_) => return None,
                Err(error) => Outcome::Failed { error: error.to_string() },
            };
            Some(Item::file(&path, outcome))
        };
        FILES.iter().filter(|_| !self.kept.texts.is_empty()).filter_map(item).collect()
    }

    /// Whether the files, read again by udev or sysctl, explain the present value.
    pub(super) fn is_from_files(&self, setting: &Setting) -> bool {
        let known = self.kept.settings.iter().filter(|it| is_same_line(&it.setting, setting));
        let mut lines = known.flat_map(|it| [Some(it.setting.clone()), it.share()]).flatten();
        lines.any(|line| setting.with(line.value).holds(&*self.system))
    }

    /// What the files have set without a journal seeing it: in a later boot, or after a replug.
    pub(super) fn still_live(&self) -> Vec<Item> {
        let system = &*self.system;
        let item = |it: &Persisted| {
            if it.boot == self.boot && it.setting.is_present(system) {
                return None;
            }
            let device = match &it.setting.device {
                Some(device) => Some(self.find_again(device)?),
                None => None,
            };
            let before = Setting { device, value: it.before.clone() };
            before.check().ok()?;
            let restored = self.entry(&before).map(|entry| entry.old.value.clone());
            let now = restored.or_else(|| before.state(system)).filter(|now| *now != it.before)?;
            let reset = format!("echo {} > {}", before.value.text, before.path());
            Some(Item::setting(&before, Some(&now), Outcome::StillLive { reset }))
        };
        let mut settings: Vec<_> = self.kept.settings.iter().collect();
        settings.sort_by_key(|it| it.setting.rank());
        settings.into_iter().filter_map(item).collect()
    }

    pub(super) fn find_again(&self, device: &Device) -> Option<Device> {
        let own_bdi = device.identity.own_bdi;
        self.system.names(own_bdi).into_iter().find_map(|name| {
            let identity = self.system.identify(&name, own_bdi)?;
            (identity.stable == device.identity.stable).then_some(Device { name, identity })
        })
    }
}

/// Whether both are one setting of one device, whatever it is called in this boot.
fn is_same_line(a: &Setting, b: &Setting) -> bool {
    let stable = |it: &Setting| it.device.as_ref().map(|device| device.identity.stable.clone());
    a.rank() == b.rank() && stable(a) == stable(b)
}
