//! /proc/net/rpc/nfsd, once or in a loop.

use unstall_timeline::{NfsServer, System, Tick, Time};

use crate::format::{Format, Kind, Line, Reader};
use crate::sink::Sink;
use crate::stamp::Stamp;

pub const KIND: Kind = Kind {
    name: "nfsd",
    description: "/proc/net/rpc/nfsd of an NFS server, once or looped",
    reader: Reader::Lines(|| Box::new(Nfsd::default())),
};

#[derive(Default)]
struct Nfsd {
    /// The reading so far, with its first line and its time.
    open: Option<(NfsServer, u64, Option<Stamp>)>,
    /// Whether the server's last line of calls has come. A client's file has lines like them.
    is_whole: bool,
    previous: Option<(NfsServer, Time)>,
    /// A time on a line of its own, for the next reading.
    stamp: Option<Stamp>,
}

impl Format for Nfsd {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let words = || line.text.split_ascii_whitespace();
        let key = words().next().unwrap_or_default();
        if key == "rc" && words().count() == 4 && NfsServer::default().take(line.text) {
            self.finish(sink);
            self.open = Some((NfsServer::default(), line.number, line.stamp.or(self.stamp.take())));
            self.is_whole = false;
            return true;
        }
        let Some((server, ..)) = &mut self.open else { return false };
        let is_taken = (!self.is_whole || key == "wdeleg_getattr") && server.take(line.text);
        self.is_whole |= is_taken && key == "proc4ops";
        is_taken
    }

    fn stamp(&mut self, stamp: Stamp, sink: &mut Sink) {
        self.finish(sink);
        self.stamp = Some(stamp);
    }

    fn finish(&mut self, sink: &mut Sink) {
        let Some((now, line, stamp)) = self.open.take().filter(|it| it.0.written.is_some()) else {
            return;
        };
        let mut tick = Tick { time: sink.next_time(stamp), ..Tick::default() };
        tick.origin.line = line;
        tick.nfs_server = Some(Box::new(match self.previous.replace((now, tick.time)) {
            Some((then, time)) => {
                tick.interval = tick.time.since(time);
                now.since(&then)
            }
            None => NfsServer { is_total: true, ..now },
        }));
        sink.tick(tick);
        sink.set_system(System::Linux);
    }
}
