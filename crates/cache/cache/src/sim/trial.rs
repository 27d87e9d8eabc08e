//! One seed: random calls and faults, with every answer held against the contract.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::call::{Call, Reply};
use super::cells::{Image, value};
use super::disk::{Disk, File, Handle};
use super::machine::{Machine, World};
use super::model::{Model, Tick};
use super::plan::Plan;
use super::promises::{Promises, check_job_of};
use super::random::Random;
use crate::backend::{FileId, Lsn, Shortage, Synced};
use crate::engine::Engine;
use crate::job::{Change, Job, Storage, Work};

/// One job that is put off fails no call. Time can jump, so two in a row may.
const LONG_SHORTAGE: u64 = 2;

/// How often each thing happened.
#[derive(Debug, Default, PartialEq)]
pub struct Totals(pub BTreeMap<&'static str, u64>);

impl Totals {
    fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }
}

pub fn run(seed: u64, totals: &mut Totals) {
    let mut random = Random(seed).fork();
    let plan = Plan::new(&mut random);
    let mut images = BTreeMap::new();
    for &file in &plan.files {
        let len = random.below(plan.grid.cells as u64 + 1) * random.below(2);
        images.insert(file, Image((0..len as usize).map(|cell| value(0, cell)).collect()));
    }
    let mut stamp = 0;
    while stamp < plan.calls {
        let mut trial = Trial::new(&plan, images, stamp, random.fork(), totals);
        images = trial.live();
        stamp = trial.stamp;
    }
}

struct Caller {
    call: Call,
    began: Tick,
    /// A file that the call depends on has had a failure during it, or its own job failed.
    may_fail: bool,
    /// Those of them that have been failed all along.
    doomed_by: BTreeSet<FileId>,
}

/// One cache, from its start until it crashes or comes to rest.
struct Trial<'a> {
    plan: &'a Plan,
    random: Random,
    totals: &'a mut Totals,
    disk: Handle,
    storage: Storage,
    models: BTreeMap<FileId, Model>,
    promises: Promises,
    callers: BTreeMap<usize, Caller>,
    failed: BTreeSet<FileId>,
    /// For each thread, how far the log must be durable for its write.
    lsn_needed: BTreeMap<usize, Lsn>,
    /// How many more jobs find a shortage, and how many have in a row.
    shortage_left: u64,
    put_off: u64,
    stamp: u8,
    tick: Tick,
    /// What this turn did.
    job_ended: bool,
    write_ended: bool,
    /// The most files in use so far, and the state before this turn.
    files_in_use_max: usize,
    files_pending: usize,
    sync_requests: usize,
}

impl<'a> Trial<'a> {
    fn new(
        plan: &'a Plan,
        images: BTreeMap<FileId, Image>,
        stamp: u8,
        mut random: Random,
        totals: &'a mut Totals,
    ) -> Self {
        let disk = Handle::new(Disk {
            files: images.iter().map(|(id, image)| (*id, File::holding(image.clone()))).collect(),
            grid: plan.grid,
            random: random.fork(),
            is_faulty: false,
            may_lose_writes: plan.config.may_lose_writes,
            logged: Lsn(0),
            lsn_needed: Lsn(0),
        });
        let model = |(id, image)| (id, Model::new(image, plan.grid.cells));
        Self {
            plan,
            random,
            totals,
            storage: disk.storage(),
            disk,
            models: images.into_iter().map(model).collect(),
            promises: Promises::default(),
            callers: BTreeMap::new(),
            failed: BTreeSet::new(),
            lsn_needed: BTreeMap::new(),
            shortage_left: 0,
            put_off: 0,
            stamp,
            tick: 0,
            job_ended: false,
            write_ended: false,
            files_in_use_max: 0,
            files_pending: 0,
            sync_requests: 0,
        }
    }

    /// Returns what the disk holds after the power has gone.
    fn live(&mut self) -> BTreeMap<FileId, Image> {
        let plan = self.plan;
        let mut machine = Machine::new(&plan.config, plan.clients, self.random.fork());
        machine.preemption = plan.preemption;
        loop {
            if !machine.turn(self) {
                break self.check_rest(&machine.engine);
            } else if self.random.one_in(plan.crash_odds) {
                break self.totals.add("crashes", 1);
            } else if self.stamp < plan.calls && self.random.one_in(plan.restart_odds) {
                self.disk.lock().restart_server();
                self.totals.add("server restarts", 1);
            }
        }
        machine.engine.audit();
        let stats = machine.engine.stats();
        self.totals.add("retries", stats.retries);
        self.totals.add("resends", stats.losses);
        self.totals.add("evictions", stats.blocks_evicted);
        self.totals.add("waits for room", stats.waits_for_room);
        self.totals.add("background syncs", stats.background_syncs);
        plan.files.iter().map(|&file| (file, self.check_crash(file))).collect()
    }

    /// Left alone, a cache writes everything out.
    fn check_rest(&mut self, engine: &Engine) {
        let stats = engine.stats();
        assert_eq!(stats.backlog.0, 0, "data is left unwritten for ever");
        assert!(stats.sync_requests <= self.plan.config.sync_requests_max / 2, "syncs are left");
        for (file, model) in self.models.iter().filter(|(file, _)| !self.failed.contains(file)) {
            model.check_drained(&self.disk.lock().files[file].written);
        }
    }

    /// Checks the least that a crash could leave now, and one other outcome, which it returns.
    fn check_crash(&mut self, file: FileId) -> Image {
        let (disk, model) = (self.disk.lock(), &self.models[&file]);
        let image = disk.files[&file].after_crash(&mut self.random);
        model.check_crash(&disk.files[&file].synced);
        if image.0 != disk.files[&file].synced.0 {
            model.check_crash(&image);
        }
        image
    }

    fn model(&mut self, file: FileId) -> &mut Model {
        self.models.get_mut(&file).unwrap()
    }

    fn check_reply(&mut self, call: &Call, reply: Reply, began: Tick) {
        let grid = self.plan.grid;
        match (call, reply) {
            (Call::Len(file), Reply::Len(len)) => {
                self.model(*file).check_len(grid.cell(len), began)
            }
            (Call::Read { file, bytes, .. }, Reply::Data(data)) => {
                let asked = grid.cell(bytes.start)..grid.cell(bytes.end);
                self.model(*file).check_read(asked, &grid.decode(bytes.start, &data), began);
            }
            (Call::Reshape(file, Change::Delete), _) => {
                self.model(*file).delete(began);
                self.check_crash(*file);
            }
            (Call::Reshape(_, Change::Discard(_)), _) => self.totals.add("discards", 1),
            (Call::Commit(file, bytes), _) => {
                let cells = || grid.cell(bytes.start)..grid.cell(bytes.end);
                self.model(*file).commit((bytes.end < u64::MAX).then(cells), began);
                self.check_crash(*file);
                self.totals.add("commits", 1);
            }
            (Call::Checkpoint(_), _) => {
                for &file in &self.plan.files {
                    self.model(file).commit(None, began);
                    self.check_crash(file);
                }
                self.totals.add("checkpoints", 1);
            }
            _ => {}
        }
    }

    fn is_too_long(&self, call: &Call) -> bool {
        let end = match call {
            Call::Write { offset, data, .. } => offset + data.len() as u64,
            Call::Reshape(_, Change::Truncate(len)) => *len,
            Call::Reshape(_, Change::Punch(bytes)) if !bytes.is_empty() => bytes.end,
            _ => 0,
        };
        end > self.plan.config.len_max
    }
}

fn depends_on(call: &Call, file: FileId) -> bool {
    !matches!(call, Call::Reshape(_, Change::Delete)) && call.file().is_none_or(|own| own == file)
}

impl World for Trial<'_> {
    fn call(&mut self, client: usize, _: Duration) -> Option<Call> {
        if self.stamp == self.plan.calls {
            return None;
        }
        self.stamp += 1;
        self.tick += 1;
        self.totals.add("calls", 1);
        let ((call, edit), began) = (self.plan.call(self.stamp, &mut self.random), self.tick);
        if let (Some(file), Some(edit)) = (call.file(), edit) {
            self.model(file).begin(edit, began);
        }
        let doomed_by: BTreeSet<FileId> =
            self.failed.iter().copied().filter(|&file| depends_on(&call, file)).collect();
        let may_fail = !doomed_by.is_empty() || self.put_off >= LONG_SHORTAGE;
        self.callers.insert(client, Caller { call: call.clone(), began, may_fail, doomed_by });
        Some(call)
    }

    fn returned(&mut self, client: usize, result: io::Result<Reply>, _: Duration) -> Duration {
        self.tick += 1;
        let Caller { call, began, may_fail, doomed_by } = self.callers.remove(&client).unwrap();
        let (ended, kind) = (self.tick, result.as_ref().err().map(io::Error::kind));
        let is_too_long = self.is_too_long(&call);
        assert_eq!(kind == Some(ErrorKind::StorageFull), is_too_long, "the limit on length");
        match (call.file(), kind) {
            (Some(file), Some(ErrorKind::StorageFull | ErrorKind::Unsupported)) => {
                self.model(file).refuse(began);
                self.totals.add("refusals", 1);
            }
            (Some(file), _) => self.model(file).end(began, ended, result.is_ok()),
            (None, _) => {}
        }
        match result {
            Ok(reply) => {
                assert!(doomed_by.is_empty(), "a call succeeded on a failed file: {call:?}");
                self.check_reply(&call, reply, began);
            }
            Err(error) => assert!(may_fail || is_too_long, "a call failed for no reason: {error}"),
        }
        self.random.delay() * u32::from(self.random.one_in(3))
    }

    fn began(&mut self, thread: usize, job: &Job, engine: &Engine, _: Duration) -> [Duration; 2] {
        let is_delete = matches!(job.work, Work::Reshape(Change::Delete));
        assert!(is_delete || !self.failed.contains(&job.file), "a job began on a failed file");
        self.promises.began(thread, job, engine, &self.plan.config);
        if matches!(job.work, Work::Sync { .. }) {
            let syncs = self.promises.syncs_of(job.file);
            assert!(syncs <= self.plan.config.syncs_in_flight, "too many syncs at once");
            self.totals.add("overlapping syncs", u64::from(syncs > 1));
        }
        if let Some(caller) = self.callers.get(&thread) {
            check_job_of(&caller.call, job, self.plan.grid.block);
        }
        if let Work::Write { offset, buffer, .. } = &job.work {
            let cells = self.plan.grid.decode(*offset, buffer);
            self.lsn_needed.insert(thread, self.models[&job.file].lsn_needed(&cells));
        }
        [self.random.delay(), self.random.delay()]
    }

    fn run(&mut self, thread: usize, job: &mut Job) -> io::Result<()> {
        if self.shortage_left == 0 && self.random.one_in(self.plan.shortage_odds) {
            self.shortage_left = self.random.pick(&[1, 1, 3, 70]);
        }
        if self.shortage_left > 0 {
            self.shortage_left -= 1;
            return Err(Shortage::wrap(io::Error::other("injected shortage")));
        }
        let is_faulty = self.random.one_in(self.plan.fault_odds);
        self.totals.add("jobs", 1);
        self.totals.add("faults", is_faulty.into());
        let mut disk = self.disk.lock();
        disk.is_faulty = is_faulty;
        disk.lsn_needed = self.lsn_needed.remove(&thread).unwrap_or_default();
        drop(disk);
        let result = self.storage.run(job);
        assert!(self.disk.lock().is_faulty || result.is_ok(), "the fake disk failed by itself");
        result
    }

    fn ended(&mut self, thread: usize, job: &Job, result: &io::Result<()>) {
        self.promises.ended(thread);
        (self.job_ended, self.write_ended) = (true, matches!(job.work, Work::Write { .. }));
        let is_short = result.as_ref().is_err_and(Shortage::caused);
        let is_retried = matches!(job.work, Work::Write { .. } | Work::Sync { .. });
        if is_retried {
            self.put_off = if is_short { self.put_off + 1 } else { 0 };
        }
        for (client, caller) in &mut self.callers {
            caller.may_fail |= *client == thread && result.is_err() && !(is_short && is_retried);
            caller.may_fail |= self.put_off >= LONG_SHORTAGE;
        }
        let is_final = match (&job.work, result) {
            _ if is_short => false,
            (Work::Open { .. } | Work::Load { .. } | Work::Reshape(Change::Discard(_)), _) => false,
            (_, Err(error)) => error.kind() != ErrorKind::Unsupported,
            (Work::Sync { found: Synced::Lost, .. }, _) => !self.plan.config.may_lose_writes,
            _ => false,
        };
        if is_final {
            self.failed.insert(job.file);
            for caller in self.callers.values_mut() {
                caller.may_fail |= depends_on(&caller.call, job.file);
            }
        } else if matches!(job.work, Work::Reshape(Change::Delete)) && result.is_ok() {
            self.failed.remove(&job.file);
            self.callers.values_mut().for_each(|caller| _ = caller.doomed_by.remove(&job.file));
        }
    }

    fn inspect(&mut self, _: usize, engine: &Engine) {
        let config = &self.plan.config;
        if self.write_ended {
            self.promises.note_rest(engine, config);
        }
        let table = engine.table();
        self.files_in_use_max = self.files_in_use_max.max(table.in_use);
        assert!(table.files <= 2 * self.files_in_use_max + 3, "idle files are not forgotten");
        let was_full = self.sync_requests >= config.sync_requests_max;
        let has_admitted = !self.job_ended && table.pending > self.files_pending;
        assert!(!(was_full && has_admitted), "a file was dirtied with no room for its sync");
        (self.files_pending, self.sync_requests) = (table.pending, table.sync_requests);
        (self.job_ended, self.write_ended) = (false, false);
        // A wrong count stays wrong, so there is no need to look every time.
        if self.random.one_in(32) {
            engine.audit();
        }
    }
}
