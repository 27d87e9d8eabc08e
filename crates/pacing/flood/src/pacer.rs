//! The pacer process: it takes guard's orders, keeps a driver for each, and answers with reports.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, thread};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::process::{Pid, Signal};
use unstall_pace::internal::lock;

use crate::driver::Driver;
use crate::hold::Keeper;
use crate::leases::Leases;
use crate::{Assignment, DiskReport, Message, Orders, scanner};

/// A writer runs free while the pacer waits for a processor, at a gigabyte a second.
const NICENESS: i32 = -15;
/// A driver that takes longer over one step is waiting in the kernel.
const STUCK: Duration = Duration::from_secs(3);

/// What all drivers use.
#[derive(Clone, Copy, Debug)]
pub struct Services {
    pub keeper: &'static Keeper,
    pub leases: &'static Leases,
    /// Guard's process, and this one.
    pub own: [u32; 2],
}

/// What a driver has yet to hear.
#[derive(Debug, Default)]
pub struct News {
    pub have_mounts_changed: bool,
    pub writers: Vec<u32>,
    /// Whether its assignment has been changed or taken away.
    pub is_dismissed: bool,
}

/// The side of a driver that other threads see.
#[derive(Debug)]
pub struct Mailbox {
    assignment: Mutex<Option<Assignment>>,
    news: Mutex<News>,
    pub bell: OwnedFd,
    pub report: Mutex<DiskReport>,
    pub lacks_events: Mutex<bool>,
    /// Since when it has been in one step, if it is.
    pub busy_since: Mutex<Option<Instant>>,
}

impl Mailbox {
    fn tell(&self, add: impl FnOnce(&mut News)) {
        add(&mut lock(&self.news));
        // This fails only if the bell has been rung 2^64 times already.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    /// Takes the news, if the bell has rung.
    pub fn news(&self) -> Option<News> {
        rustix::io::read(&self.bell, &mut [0; 8]).ok()?;
        Some(mem::take(&mut lock(&self.news)))
    }

    fn assign(&self, assignment: Option<&Assignment>) {
        let mut present = lock(&self.assignment);
        if present.as_ref() != assignment {
            *present = assignment.cloned();
            self.tell(|news| news.is_dismissed = true);
        }
    }

    fn take_report(&self) -> DiskReport {
        let mut report = lock(&self.report);
        let mut taken = report.clone();
        if lock(&self.busy_since).is_some_and(|since| since.elapsed() > STUCK) {
            (taken.is_watching, taken.known) = Default::default();
            taken.notes.push("nothing is paced for now: the file system does not answer".into());
        }
        report.totals = Default::default();
        report.floods.retain(|flood| !flood.is_over);
        taken
    }
}

/// The mailbox of each driver, by the serial number of its assignment.
#[derive(Debug, Default)]
pub struct Drivers(Mutex<Vec<(u64, Arc<Mailbox>)>>);

impl Drivers {
    pub fn tell(&self, add: impl Fn(&mut News)) {
        lock(&self.0).iter().for_each(|(_, mailbox)| mailbox.tell(&add));
    }

    pub fn lack_events(&self) -> bool {
        lock(&self.0).iter().any(|(_, mailbox)| *lock(&mailbox.lacks_events))
    }

    fn obey(&self, orders: &Orders, services: Services) -> io::Result<Vec<DiskReport>> {
        let mut all = lock(&self.0);
        all.retain(|(serial, mailbox)| {
            let assignment = orders.assignments.iter().find(|it| it.serial == *serial);
            mailbox.assign(assignment);
            assignment.is_some()
        });
        let reports = all.iter().map(|(_, mailbox)| mailbox.take_report()).collect();
        for assignment in &orders.assignments {
            if !all.iter().any(|(serial, _)| *serial == assignment.serial) {
                all.push((assignment.serial, start_driver(assignment, services)?));
            }
        }
        Ok(reports)
    }
}

fn start_driver(assignment: &Assignment, services: Services) -> io::Result<Arc<Mailbox>> {
    let mailbox = Arc::new(Mailbox {
        assignment: Mutex::new(Some(assignment.clone())),
        news: Mutex::default(),
        bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        report: Mutex::new(DiskReport { serial: assignment.serial, ..DiskReport::default() }),
        lacks_events: Mutex::default(),
        busy_since: Mutex::default(),
    });
    let own = Arc::clone(&mailbox);
    thread::Builder::new().name("driver".into()).spawn(move || {
        let assignment = || lock(&own.assignment).clone();
        while let Some(assignment) = assignment() {
            match Driver::new(assignment, &own, services) {
                Ok(driver) => driver.run(),
                Err(obstacle) => {
                    lock(&own.report).notes = vec![obstacle];
                    wait_for([(&own.bell, PollFlags::IN)], None);
                    own.news();
                }
            }
        }
    })?;
    Ok(mailbox)
}

/// Answers each line of orders on standard input with a line of reports, until the input ends.
pub fn serve() -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_name(c"unstall-pacer")?;
    // Guard starts another pacer, whereas a driver that has gone would be missed by nobody.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(1);
    }));
    // Without the right to do this, pacing is only less exact.
    let _ = rustix::process::setpriority_process(None, NICENESS);
    let guard = Pid::as_raw(rustix::process::getppid()).unsigned_abs();
    let (keeper, leases) = (Keeper::start(guard)?, Leases::start()?);
    let services = Services { keeper, leases, own: [guard, std::process::id()] };
    let drivers = Box::leak(Box::default());
    scanner::start(drivers)?;
    for line in io::stdin().lock().lines() {
        keeper.heard();
        let reports = drivers.obey(&serde_json::from_str(&line?)?, services)?;
        tell_guard(&Message::Reports(reports))?;
    }
    Ok(())
}

pub fn tell_guard(message: &Message) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", serde_json::to_string(message)?)
}

/// Waits for any of `sources`, at most for `limit`. True if one is ready.
pub fn wait_for<F: AsFd>(
    sources: impl IntoIterator<Item = (F, PollFlags)>,
    limit: Option<Duration>,
) -> bool {
    let sources: Vec<_> = sources.into_iter().collect();
    let mut polled: Vec<_> = sources.iter().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    poll(&mut polled, limit.as_ref()).is_ok_and(|ready| ready > 0)
}

/// The path that leads to an open file, whatever has become of its name.
pub fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
