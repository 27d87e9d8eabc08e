//! Rates from two readings. A counter that went backwards gives none.

use std::time::Duration;

use unstall_core::{Bytes, Rate};

use crate::{Backlog, DeviceTick, Fraction, HostTick, raw};

fn rate(now: Option<Bytes>, then: Option<Bytes>, interval: Duration) -> Option<Rate> {
    let bytes = now?.0.checked_sub(then?.0)?;
    (!interval.is_zero()).then(|| Rate((bytes as f64 / interval.as_secs_f64()) as u64))
}

fn ratio(now: Option<Duration>, then: Option<Duration>, interval: Duration) -> Option<f32> {
    Some(now?.checked_sub(then?)?.div_duration_f32(interval)).filter(|ratio| ratio.is_finite())
}

fn fraction(now: Option<Duration>, then: Option<Duration>, interval: Duration) -> Option<Fraction> {
    ratio(now, then, interval).map(|ratio| Fraction(ratio.min(1.0)))
}

pub fn host(now: &raw::Host, then: Option<&raw::Host>, interval: Duration) -> HostTick {
    let flow = |of: fn(&raw::Host) -> Option<Bytes>| rate(of(now), then.and_then(of), interval);
    let part =
        |of: fn(&raw::Host) -> Option<Duration>| fraction(of(now), then.and_then(of), interval);
    let cpu = now.cpu.zip(then.and_then(|then| then.cpu));
    let [user, system, iowait, steal] = cpu.and_then(processors).map_or([None; 4], |p| p.map(Some));
    HostTick {
        dirty: now.dirty,
        writeback: now.writeback,
        background_threshold: now.background_threshold,
        limit: now.limit,
        available: now.available,
        blocked: now.blocked,
        dirtying: flow(|host| host.dirtied),
        cleaning: flow(|host| host.cleaned),
        reading: flow(|host| host.read),
        writing: flow(|host| host.written),
        swapping_in: flow(|host| host.swapped_in),
        swapping_out: flow(|host| host.swapped_out),
        io_pressure_some: part(|host| host.io_pressure_some),
        io_pressure_full: part(|host| host.io_pressure_full),
        memory_pressure_some: part(|host| host.memory_pressure_some),
        user,
        system,
        iowait,
        steal,
    }
}

/// The kernel moves time between idle and iowait after the fact, so either may step back a little.
fn processors((now, then): (raw::Cpu, raw::Cpu)) -> Option<[Fraction; 4]> {
    let parts = |cpu: raw::Cpu| [cpu.user, cpu.system, cpu.iowait, cpu.steal, cpu.idle];
    let (now, then) = (parts(now), parts(then));
    let spent: [f32; 5] = std::array::from_fn(|at| now[at].saturating_sub(then[at]) as f32);
    let total: f32 = spent.iter().sum();
    (total > 0.0).then(|| std::array::from_fn(|at| Fraction(spent[at] / total)))
}

pub fn device(now: &raw::Device, then: Option<&raw::Device>, interval: Duration) -> DeviceTick {
    let written = |device: &raw::Device| device.written.or(device.backing.map(|b| b.cleaned));
    let (queue, before) = (now.queue, then.and_then(|then| then.queue));
    let requests = |of: fn(raw::Queue) -> (Option<u64>, Duration)| {
        let ((count, time), (count_then, time_then)) = (of(queue?), of(before?));
        let count = count?.checked_sub(count_then?)?;
        let time = time.checked_sub(time_then).map(|time| time.as_secs_f64() / count as f64);
        let latency = time.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Some((count as f32 / interval.as_secs_f32(), latency))
    };
    let (reads_per_s, read_latency) = requests(|q| (Some(q.reads), q.read_time)).unzip();
    let (writes_per_s, write_latency) = requests(|q| (Some(q.writes), q.write_time)).unzip();
    let (flushes_per_s, flush_latency) = requests(|q| (q.flushes, q.flush_time)).unzip();
    DeviceTick {
        name: now.name.clone(),
        reading: rate(now.read, then.and_then(|then| then.read), interval),
        writing: rate(written(now), then.and_then(written), interval),
        reads_per_s,
        writes_per_s,
        flushes_per_s,
        read_latency: read_latency.flatten(),
        write_latency: write_latency.flatten(),
        flush_latency: flush_latency.flatten(),
        queue: ratio(queue.map(|q| q.weighted), before.map(|q| q.weighted), interval),
        in_flight: queue.map(|queue| queue.in_flight.try_into().unwrap_or(u32::MAX)),
        busy: fraction(queue.map(|q| q.busy), before.map(|q| q.busy), interval),
        backlog: now.backing.map(|b| Backlog { bytes: b.dirty + b.writeback, is_exact: true }),
        limit: now.backing.map(|backing| backing.limit),
        paused: now.paused,
        nfs: then.and_then(|then| now.nfs.as_ref()?.since(then.nfs.as_ref()?)).map(Box::new),
        ..DeviceTick::default()
    }
}
