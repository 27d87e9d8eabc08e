//! Guard's end of the pacer, which is a process of its own so that the kernel can end its holds.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use unstall_flood::{DiskReport, Message, Orders};

use super::Event;
use super::worker::Worker;

/// The hidden command of `unstall` that is the pacer.
const COMMAND: &str = "guard-pacer";
/// One that does not answer in this time is replaced.
const PATIENCE: Duration = Duration::from_secs(5);
/// A new driver has its first report ready after this.
const SETTLING: Duration = Duration::from_millis(50);
/// A pacer that a dead disk keeps from exiting is not replaced more often than this.
const DYING_MAX: usize = 4;

/// Starts a thread that takes orders to a pacer, and brings back an [`Event::Reported`] for each.
/// The pacer is `program`, which is started when it is first needed and again after it has ended.
/// The kernel kills it when that thread ends.
pub fn start(program: PathBuf, events: Sender<Event>) -> io::Result<Worker<Orders>> {
    let (mut pacer, mut dying) = (None::<Pacer>, Vec::<Child>::new());
    Worker::start("pacer", 2, move |orders: Orders| {
        dying.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        for _ in 0..2 {
            let reports = match &mut pacer {
                Some(pacer) => pacer.exchange(&orders),
                None if orders.assignments.is_empty() => return,
                None if dying.len() >= DYING_MAX => Err(io::Error::other("it is stuck on a disk")),
                None => Pacer::start(&program, events.clone())
                    .and_then(|new| pacer.insert(new).exchange(&orders)),
            };
            let is_complete = reports.as_ref().is_ok_and(|it| it.len() == orders.assignments.len());
            if reports.is_err() {
                dying.extend(pacer.take().map(Pacer::kill));
            }
            // This fails only once guard is ending.
            if events.send(Event::Reported(reports)).is_err() || is_complete {
                return;
            }
            thread::sleep(SETTLING);
        }
    })
}

struct Pacer {
    child: Child,
    socket: UnixStream,
    reports: Receiver<Vec<DiskReport>>,
}

impl Pacer {
    fn start(program: &Path, events: Sender<Event>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let (lines, (answer, reports)) =
            (BufReader::new(socket.try_clone()?).lines(), mpsc::channel());
        let mut messages = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
        thread::Builder::new().name("reports".into()).spawn(move || {
            messages.all(|message| match message {
                Message::Reports(reports) => answer.send(reports).is_ok(),
                Message::Alarm(serial) => events.send(Event::Alarm(serial)).is_ok(),
            })
        })?;
        let mut command = Command::new(program);
        command.arg0("unstall").arg(COMMAND).current_dir("/").process_group(0);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        Ok(Self { child: command.spawn()?, socket, reports })
    }

    fn exchange(&mut self, orders: &Orders) -> io::Result<Vec<DiskReport>> {
        let sent = self.socket.write_all((serde_json::to_string(orders)? + "\n").as_bytes());
        match sent.map(|()| self.reports.recv_timeout(PATIENCE)) {
            Ok(Ok(reports)) => Ok(reports),
            Ok(Err(RecvTimeoutError::Timeout)) => Err(io::Error::other("it does not answer")),
            Ok(Err(RecvTimeoutError::Disconnected)) | Err(_) => {
                Err(io::Error::other("it has ended"))
            }
        }
    }

    fn kill(mut self) -> Child {
        // This fails only for one that has been reaped.
        let _ = self.child.kill();
        self.child
    }
}
