//! /proc/self/mountstats: once, in a loop, or saved to several files.
//!
//! Each reading goes in as totals. Once all files are read, [`pair`] subtracts the earlier ones.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use unstall_timeline::{MountStats, NfsMount, System, Tick};

use crate::format::{Format, Kind, Line, Reader};
use crate::sink::{Sink, Store};
use crate::stamp::Stamp;

pub const KIND: Kind = Kind {
    name: "mountstats",
    description: "/proc/self/mountstats of an NFS client, once or looped",
    reader: Reader::Lines(|| Box::new(Mounts::default())),
};

#[derive(Default)]
struct Mounts {
    /// The mount whose lines these are, with the first of them and its time.
    open: Option<(MountStats, u64, Option<Stamp>)>,
    /// The mounts of this round, and its first line and time.
    round: Vec<MountStats>,
    start: Option<(u64, Option<Stamp>)>,
    /// Each mount point's latest age, and the round that it was in.
    ages: HashMap<String, (Option<Duration>, u64)>,
    rounds: u64,
    /// Sources and points that have repeated a used mount's counters. Those can move while the file
    /// is read, so a later round may not show it.
    twins: HashSet<(String, String)>,
    /// A time on a line of its own, for the next round.
    stamp: Option<Stamp>,
}

impl Format for Mounts {
    fn line(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if let Some(next) = MountStats::heading(line.text) {
            self.close(sink);
            self.open = next.map(|mount| (mount, line.number, line.stamp.or(self.stamp.take())));
            return true;
        }
        self.open.as_mut().is_some_and(|(mount, ..)| mount.take(line.text))
    }

    fn stamp(&mut self, stamp: Stamp, sink: &mut Sink) {
        self.finish(sink);
        self.stamp = Some(stamp);
    }

    fn finish(&mut self, sink: &mut Sink) {
        self.close(sink);
        self.end_round(sink);
    }
}

impl Mounts {
    fn close(&mut self, sink: &mut Sink) {
        let Some((mount, line, stamp)) = self.open.take() else { return };
        if mount.calls.kinds().next().is_none() {
            return;
        }
        if self.ages.get(&mount.point).is_some_and(|(_, round)| *round == self.rounds) {
            self.end_round(sink);
        }
        let earlier = self.ages.insert(mount.point.clone(), (mount.calls.age, self.rounds));
        let passed = earlier.and_then(|(then, _)| mount.calls.age?.checked_sub(then?));
        passed.into_iter().for_each(|time| sink.set_interval(time));
        self.start.get_or_insert((line, stamp));
        self.round.push(mount);
    }

    fn end_round(&mut self, sink: &mut Sink) {
        let Some((line, stamp)) = self.start.take() else { return };
        let current = std::mem::replace(&mut sink.line, line);
        let mut round = std::mem::take(&mut self.round);
        if round.iter().any(|mount| mount.has_wrapped) {
            sink.disbelieve("time of NFS calls");
        }
        // Bind mounts, and mounts of several folders of one file system, repeat the same counters.
        round.sort_by(|a, b| a.source.cmp(&b.source));
        let mut seen = HashSet::new();
        round.retain(|it| {
            let server = it.source.split(":/").next().map(str::to_owned);
            let name = (it.source.clone(), it.point.clone());
            if self.twins.contains(&name) {
                return false;
            }
            let is_first = seen.insert((server, it.calls.clone()));
            let is_used = [it.calls.read, it.calls.write].iter().flatten().any(|it| it.count > 0);
            self.twins.extend((!is_first && is_used).then_some(name));
            is_first
        });
        let total =
            |it: MountStats| super::device(&it.point, NfsMount { is_total: true, ..it.calls });
        let (time, devices) = (sink.next_time(stamp), round.into_iter().map(total).collect());
        sink.tick(Tick { time, devices, ..Tick::default() });
        sink.set_system(System::Linux);
        (sink.line, self.rounds) = (current, self.rounds + 1);
    }
}

/// Turns each reading of a mount but the first into what has happened since the one before.
///
/// A file is taken in its own order, and files in the order of the mount's age.
pub fn pair(store: &mut Store) {
    let (mut readings, mut first_ages) = (Vec::new(), HashMap::new());
    for (at, tick) in store.timeline.ticks.iter().enumerate() {
        for (place, device) in tick.devices.iter().enumerate() {
            if let Some(age) = device.nfs.as_ref().filter(|nfs| nfs.is_total).and_then(|n| n.age) {
                let first = first_ages.entry((device.name.clone(), tick.origin.input));
                readings.push((device.name.clone(), *first.or_insert(age), at, place));
            }
        }
    }
    readings.sort();
    let mut continued = Vec::new();
    for both in readings.windows(2).rev().filter(|both| both[0].0 == both[1].0) {
        let earlier = &store.timeline.ticks[both[0].2];
        let (input, then) = (earlier.origin.input, earlier.devices[both[0].3].nfs.clone());
        let tick = &mut store.timeline.ticks[both[1].2];
        let device = &mut tick.devices[both[1].3];
        let Some((now, then)) = device.nfs.as_deref_mut().zip(then) else { continue };
        let Some(between) = now.since(&then) else { continue };
        let passed = now.age.unwrap_or_default().saturating_sub(then.age.unwrap_or_default());
        *now = between;
        device.reading = now.read.and_then(|calls| calls.bytes.per(passed));
        device.writing = now.write.and_then(|calls| calls.bytes.per(passed));
        tick.interval = passed;
        continued.extend((input != tick.origin.input).then_some(tick.origin.input));
    }
    continued.sort();
    continued.dedup();
    for input in continued {
        let text = "It was taken as a later reading of the same mounts in another file; \
                    if they are of different machines, explain them apart.";
        store.note(input as usize, text);
    }
}
