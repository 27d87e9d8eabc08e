//! The PostgreSQL server that is checked with the machine: a live one, or its configuration.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use unstall_collect::locate_database;
use unstall_postgres::conf::Conf;
use unstall_text::{duration, printable};
use unstall_timeline::{DatabaseCounters, Event, Origin, Timeline, What};

use crate::output::note;
use crate::postgres::Postgres;

#[derive(clap::Args)]
#[group(id = "database")]
pub struct Args {
    /// A postgresql.conf to check as well, or the folder that holds it
    #[arg(value_name = "POSTGRESQL_CONF", conflicts_with = "postgres")]
    conf: Option<PathBuf>,
    #[command(flatten)]
    postgres: Postgres,
}

impl Args {
    pub fn add_to(&self, timeline: &mut Timeline) -> Result<()> {
        if let Some(path) = &self.conf {
            ensure!(
                !path.is_dir() || path.join("postgresql.conf").try_exists().unwrap_or(true),
                "{} has no postgresql.conf; `unstall check` alone covers every disk, and \
                 `unstall tune PATH` has the settings for one",
                printable(path)
            );
            let conf = Conf::read(path)?;
            conf.notes.iter().for_each(note);
            timeline.machine.database = Some(conf.info);
        }
        if let Some(reading) = self.postgres.read()? {
            timeline.machine.database = reading.server.map(locate_database);
            let (time, what) = (SystemTime::now().into(), What::DatabaseCounters(reading.totals));
            timeline.events.push(Event { time: Some(time), origin: Origin::default(), what });
        }
        Ok(())
    }
}

fn counters(timeline: &Timeline) -> Option<&DatabaseCounters> {
    timeline.events.iter().find_map(|event| match &event.what {
        What::DatabaseCounters(counters) => Some(counters),
        _ => None,
    })
}

/// A paragraph, or nothing.
pub fn text(timeline: &Timeline) -> String {
    let Some(info) = &timeline.machine.database else { return String::new() };
    let Some(counters) = counters(timeline) else {
        return format!("\n{}, as its configuration sets it.\n", info.title());
    };
    let place = match (&info.service, info.is_local) {
        (Some(service), _) => format!(" on {service}"),
        (None, Some(false)) => " on another machine".into(),
        (None, _) => {
            let files = [("data", &info.data_device), ("WAL", &info.wal_device)].into_iter();
            let known = files.filter_map(|(what, device)| Some((what, device.as_deref()?)));
            known.map(|(what, device)| format!(", {what} on {}", printable(device))).collect()
        }
    };
    let history = || {
        let (age, timed, requested) = (counters.age?, counters.timed?, counters.requested?);
        let wal = counters.wal.map(|wal| format!(", and {wal} of WAL")).unwrap_or_default();
        let age = duration(age);
        Some(format!("In {age}: {timed} timed and {requested} requested checkpoints{wal}.\n"))
    };
    format!("\n{}{place}.\n{}", info.title(), history().unwrap_or_default())
}

pub fn json(timeline: &Timeline) -> Option<Value> {
    let info = timeline.machine.database.as_ref()?;
    let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
    let statistics = counters(timeline).map(|all| {
        json!({
            "age_s": seconds(all.age),
            "timed_checkpoints": all.timed,
            "requested_checkpoints": all.requested,
            "checkpoint_write_s": seconds(all.write_time),
            "checkpoint_sync_s": seconds(all.sync_time),
            "checkpoint_buffers": all.by_checkpoints,
            "background_writer_buffers": all.by_background_writer,
            "background_writer_stops": all.background_writer_stops,
            "backend_buffers": all.by_backends,
            "backend_syncs": all.backend_syncs,
            "vacuum_buffers": all.by_vacuum,
            "wal_bytes": all.wal,
        })
    });
    Some(json!({
        "version": info.version,
        "service": info.service,
        "is_local": info.is_local,
        "data_device": info.data_device,
        "wal_device": info.wal_device,
        "memory_limit_bytes": info.memory_limit,
        "settings": info.settings,
        "statistics": statistics,
    }))
}
