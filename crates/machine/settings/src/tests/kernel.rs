//! An invented kernel with the real one's quirks, and a process that can die at any step.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use unstall_core::Bytes;
use unstall_host::Root;

use crate::system::System;
use crate::{Identity, Owner, Result, Source, Stable, Store};

#[derive(Clone, Default)]
pub struct Kernel(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// By the last part of the path.
    pub values: BTreeMap<String, String>,
    pub files: BTreeMap<PathBuf, String>,
    pub dirtyable: u64,
    pub disk: Identity,
    pub boot: u32,
    /// Writes left until the process dies. After that nothing that it does has an effect.
    pub life: Option<usize>,
    /// A setting that cannot be written.
    pub broken: Option<&'static str>,
    /// Stored files that cannot be replaced or removed.
    pub read_only: Vec<&'static str>,
    pub syncs: usize,
}

pub fn disk(wwid: &str, diskseq: u64) -> Identity {
    let stable = Some(Stable { source: Source::ScsiWwid, value: wwid.into(), sectors: None });
    Identity { stable, diskseq: Some(diskseq), ..Identity::default() }
}

impl Kernel {
    pub fn new() -> Self {
        let kernel = Self::default();
        kernel.reboot();
        // None of these is a default, so only an exact undo brings them back.
        kernel.set(&[("nr_requests", "200"), ("wbt_lat_usec", "5000"), ("fifo_batch", "4")]);
        kernel.set(&[("max_ratio_fine", "654321"), ("read_ahead_kb", "4096")]);
        kernel.set(&[("dirty_background_bytes", "99000000")]);
        kernel
    }

    pub fn reboot(&self) {
        let mut state = self.state();
        (state.boot, state.dirtyable, state.disk) = (state.boot + 1, 8 << 30, disk("naa.5001", 1));
        let stock = "dirty_ratio=20 dirty_bytes=0 dirty_background_ratio=10 \
            dirty_background_bytes=0 scheduler=mq-deadline nr_requests=64 wbt_lat_usec=75000 \
            fifo_batch=16 max_sectors_kb=1280 read_ahead_kb=128 max_ratio_fine=1000000 \
            strict_limit=0 write_cache=on";
        let pairs = stock.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        state.values = pairs.map(|(name, text)| (name.into(), text.into())).collect();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Somebody else's writes.
    pub fn set(&self, values: &[(&str, &str)]) {
        values.iter().for_each(|(name, text)| self.state().write(name, text).unwrap());
    }

    pub fn get(&self, name: &str) -> String {
        self.read(name).unwrap()
    }

    pub fn snapshot(&self) -> (BTreeMap<String, String>, BTreeMap<PathBuf, String>) {
        let state = self.state();
        (state.values.clone(), state.files.clone())
    }

    pub fn open(&self, owner: Owner) -> Result<Store> {
        Store::open(Box::new(self.clone()), &Root::at("/m"), Path::new("/m/state"), owner)
    }

    pub fn store(&self) -> Store {
        self.open(Owner::Tune).unwrap()
    }

    /// Runs a process that dies after `steps` writes. Returns whether it lived to its end.
    pub fn run_for(&self, steps: usize, run: impl FnOnce(&mut Store)) -> bool {
        self.state().life = Some(steps + 1);
        run(&mut self.store());
        self.state().life.take() != Some(0)
    }
}

impl State {
    fn step(&mut self) -> io::Result<()> {
        self.life = self.life.map(|life| life.saturating_sub(1));
        if self.life == Some(0) { Err(io::Error::other("killed")) } else { Ok(()) }
    }

    fn number(&self, name: &str) -> u64 {
        self.values[name].parse().unwrap()
    }

    fn limit(&self) -> u64 {
        self.number("dirty_bytes").max(self.dirtyable * self.number("dirty_ratio") / 100)
    }

    fn put(&mut self, name: &str, value: impl ToString) {
        self.values.insert(name.into(), value.to_string());
    }

    fn write(&mut self, name: &str, text: &str) -> io::Result<()> {
        let number: u64 = text.parse().unwrap_or(0);
        let invalid = Err(io::ErrorKind::InvalidInput.into());
        match name {
            _ if self.broken == Some(name) => return invalid,
            "max_bytes" if number > self.limit() => return invalid,
            "max_bytes" => self.put("max_ratio_fine", number * 1_000_000 / self.limit()),
            _ if !self.values.contains_key(name) => return Err(io::ErrorKind::NotFound.into()),
            "dirty_bytes" | "dirty_background_bytes" if number == 0 => return invalid,
            "dirty_bytes" => self.put("dirty_ratio", 0),
            "dirty_ratio" if number != self.number(name) => self.put("dirty_bytes", 0),
            "dirty_background_bytes" => self.put("dirty_background_ratio", 0),
            "dirty_background_ratio" => self.put("dirty_background_bytes", 0),
            "nr_requests" if self.values["scheduler"] == "none" && number > 32 => return invalid,
            "max_sectors_kb" => self.put("read_ahead_kb", 128),
            "scheduler" => {
                self.put("nr_requests", if text == "none" { 32 } else { 64 });
                self.put("wbt_lat_usec", if text == "bfq" { 0 } else { 75000 });
                self.values.remove("fifo_batch");
                if text == "mq-deadline" {
                    self.put("fifo_batch", 16);
                }
            }
            _ => {}
        }
        match name {
            "max_bytes" => {}
            "nr_requests" => self.put(name, number.max(4)),
            _ => self.put(name, text),
        }
        Ok(())
    }
}

fn last(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

impl System for Kernel {
    fn read(&self, path: &str) -> Option<String> {
        let state = self.state();
        match last(path) {
            "boot_id" => Some(state.boot.to_string()),
            "max_bytes" => {
                Some((state.limit() * state.number("max_ratio_fine") / 1_000_000).to_string())
            }
            "scheduler" => Some(format!("kyber [{}]\n", state.values["scheduler"])),
            name => state.values.get(name).cloned(),
        }
    }

    fn write(&self, path: &str, text: &str) -> io::Result<()> {
        self.state().step()?;
        self.state().write(last(path), text)
    }

    fn vmstat_size(&self, key: &str) -> Option<Bytes> {
        Some(Bytes(match key {
            "nr_dirty_threshold" => self.state().limit(),
            "nr_free_pages" => self.state().dirtyable,
            _ => 0,
        }))
    }

    fn names(&self, _: bool) -> Vec<String> {
        vec!["sdb".into()]
    }

    fn identify(&self, name: &str, _: bool) -> Option<Identity> {
        (name == "sdb").then(|| self.state().disk.clone())
    }

    fn load(&self, path: &Path) -> io::Result<Option<String>> {
        Ok(self.state().files.get(path).cloned())
    }

    fn save(&self, path: &Path, text: Option<&str>, durable: bool) -> io::Result<()> {
        let mut state = self.state();
        state.step()?;
        if state.read_only.iter().any(|it| path == Path::new(it)) {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        state.syncs += usize::from(durable);
        match text {
            Some(text) => state.files.insert(path.into(), text.into()),
            None => state.files.remove(path),
        };
        Ok(())
    }
}
