//! Draining all of a plan's targets at once.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use unstall_host::Root;

use crate::gauge::{Gauge, Tracker};
use crate::writers::{Scan, Scanner};
use crate::{Helper, Kind, Outcome, Plan, Process, Progress, State, Target, worker};

/// When every device is drained, a remote one is given up on after this long without progress.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Looking for writers takes at most about a tenth of the time, and happens at most once in this.
const SCAN_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Job {
    target: Target,
    gauge: Gauge,
    tracker: Tracker,
    began: Option<Instant>,
    writers: Vec<Process>,
    outcome: Option<Outcome>,
}

impl Job {
    fn new(root: &Root, target: Target) -> Self {
        let gauge = Gauge::new(root, &target);
        let tracker = Tracker::new(gauge.read());
        Self { target, gauge, tracker, began: None, writers: Vec::new(), outcome: None }
    }

    fn is(&self, state: State) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.state == state)
    }
}

/// A drain in progress.
#[derive(Debug)]
pub struct Drain {
    root: Root,
    helper: Helper,
    /// The last is of [`Kind::Rest`], and begins when the others have ended, if at all.
    jobs: Vec<Job>,
    is_machine_wide: bool,
    is_over: bool,
    sender: Sender<(usize, Outcome)>,
    receiver: Receiver<(usize, Outcome)>,
    scanner: Arc<Scanner>,
    scan: Arc<Scan>,
    scan_at: Instant,
    read_at: Instant,
}

impl Drain {
    /// Begins to flush.
    pub fn start(root: &Root, plan: Plan, helper: Helper) -> io::Result<Self> {
        let mut targets = plan.targets;
        let is_machine_wide = targets.last().is_some_and(|last| last.kind == Kind::Rest);
        targets.extend((!is_machine_wide).then(Plan::rest));
        let (sender, receiver) = mpsc::channel();
        let scanner = Arc::new(Scanner::default());
        let mut drain = Self {
            root: root.clone(),
            helper,
            scan: scanner.scan(root),
            jobs: targets.into_iter().map(|target| Job::new(root, target)).collect(),
            is_machine_wide,
            is_over: false,
            sender,
            receiver,
            scanner,
            scan_at: Instant::now() + SCAN_PAUSE / 2,
            read_at: Instant::now(),
        };
        (0..drain.jobs.len() - 1).try_for_each(|index| drain.begin(index))?;
        Ok(drain)
    }

    fn begin(&mut self, index: usize) -> io::Result<()> {
        let job = &mut self.jobs[index];
        job.began = Some(Instant::now());
        job.tracker = Tracker::new(job.gauge.read());
        let (root, target, helper) = (self.root.clone(), job.target.clone(), self.helper);
        let (scanner, sender) = (self.scanner.clone(), self.sender.clone());
        let work =
            move || drop(sender.send((index, worker::drain(&root, &target, helper, &scanner))));
        thread::Builder::new().spawn(work).map(drop)
    }

    /// Waits until a target ends or `timeout` has passed. Returns whether anything is left to do.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        if let Ok((index, outcome)) = self.receiver.recv_timeout(timeout) {
            self.jobs[index].outcome.get_or_insert(outcome);
        }
        self.measure();
        if self.running().next().is_none() {
            self.conclude()?;
        }
        Ok(!self.is_over)
    }

    fn measure(&mut self) {
        let now = Instant::now();
        let passed = now - std::mem::replace(&mut self.read_at, now);
        let earlier = (now >= self.scan_at).then(|| {
            let earlier = std::mem::replace(&mut self.scan, self.scanner.scan(&self.root));
            self.scan_at = now + SCAN_PAUSE.max(now.elapsed() * 10);
            earlier
        });
        // `sync` waits for remote mounts too, and one that could not be opened may be dead.
        let is_unproven = |job: &Job| job.target.kind == Kind::Remote && job.is(State::Unreached);
        let may_hang = self.jobs.iter().any(is_unproven);
        for job in self.jobs.iter_mut().filter(|job| job.outcome.is_none()) {
            let Some(began) = job.began else { continue };
            job.tracker.record(job.gauge.read(), passed);
            if let Some(earlier) = &earlier {
                job.writers = self.scan.writing(earlier, &job.target);
            }
            let kind = job.target.kind;
            let is_remote = kind == Kind::Remote || kind == Kind::Rest && may_hang;
            if self.is_machine_wide && is_remote && job.tracker.stuck >= PATIENCE {
                job.outcome = Some(Outcome::bare(&job.target, State::NoAnswer, began.elapsed()));
            }
        }
    }

    /// Calls `sync` if it is needed and would not hang, and credits it with what it wrote.
    fn conclude(&mut self) -> io::Result<()> {
        let any = |state| self.jobs.iter().any(|job| job.is(state));
        let is_due = (self.is_machine_wide || any(State::Unreached)) && !any(State::NoAnswer);
        let last = self.jobs.len() - 1;
        if is_due && self.jobs[last].began.is_none() {
            return self.begin(last);
        }
        if self.jobs[last].is(State::Written) {
            let outcomes = self.jobs.iter_mut().filter_map(|job| job.outcome.as_mut());
            for outcome in outcomes.filter(|outcome| outcome.state == State::Unreached) {
                outcome.state = State::Synced;
            }
        }
        self.is_over = true;
        Ok(())
    }

    /// The targets being flushed, each with its progress and those who are adding to its backlog.
    pub fn running(&self) -> impl Iterator<Item = (&Target, Progress, &[Process])> {
        let jobs = self.jobs.iter().filter(|job| job.began.is_some() && job.outcome.is_none());
        jobs.map(|job| (&job.target, job.tracker.progress(), job.writers.as_slice()))
    }

    /// The targets whose outcome is final, in the plan's order and with their place in it.
    pub fn ended(&self) -> impl Iterator<Item = (usize, &Target, &Outcome)> {
        let jobs = self.jobs.iter().enumerate();
        let jobs = jobs.filter(|(_, job)| self.is_over || !job.is(State::Unreached));
        jobs.filter_map(|(index, job)| Some((index, &job.target, job.outcome.as_ref()?)))
    }
}
