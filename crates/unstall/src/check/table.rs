//! Each device's outlook, for people and for programs.

use serde_json::{Value, json};
use unstall_core::Bytes;
use unstall_diagnose::{Outlook, SpeedSource};
use unstall_text::Align::{Left, Right};
use unstall_text::{Table, duration, printable};

pub fn text(limits: Option<(Bytes, Bytes)>, outlooks: &[Outlook]) -> String {
    let head = match limits {
        Some((background, limit)) => {
            format!("Write-back starts at {background}, and the dirty limit is {limit}.")
        }
        None => "The dirty limit is unknown without proc/vmstat.".to_owned(),
    };
    if outlooks.is_empty() {
        return format!("{head}\n\nNo device is seen to be mounted for writing.\n");
    }
    let mut table = Table::new([
        ("Device", Left),
        ("Mounted on", Left),
        ("Speed", Right),
        ("From", Left),
        ("May pile up", Right),
        ("Worst stall", Right),
    ]);
    for outlook in outlooks {
        let device = outlook.device;
        let points = device.mounts.iter().map(|mount| &mount.point);
        let point = points.min_by_key(|point| point.len()).map(printable).unwrap_or_default();
        let (source, about) = match outlook.source {
            SpeedSource::Learned | SpeedSource::Recorded => ("measured".to_owned(), ""),
            SpeedSource::Counted => ("since boot".to_owned(), ""),
            SpeedSource::Guess(class) => (format!("guess: {class}"), "~"),
        };
        let capped = if outlook.is_capped { "capped, " } else { "" };
        table.row([
            printable(device.label.as_deref().unwrap_or(&device.name)),
            match device.mounts.len() {
                ..2 => point,
                count => format!("{point} +{}", count - 1),
            },
            format!("{about}{}", outlook.speed),
            source,
            outlook.backlog.map_or("unknown".into(), |backlog| format!("{capped}{backlog}")),
            outlook.stall().map_or("unknown".into(), |stall| format!("{about}{}", duration(stall))),
        ]);
    }
    format!("{head}\n\n{table}")
}

pub fn json(outlook: &Outlook) -> Value {
    json!({
        "name": &*outlook.device.name,
        "label": outlook.device.label,
        "mounts": outlook.device.mounts.iter().map(|mount| &*mount.point).collect::<Value>(),
        "speed_bytes_per_s": outlook.speed.0,
        "speed_source": match outlook.source {
            SpeedSource::Learned | SpeedSource::Recorded => "learned",
            SpeedSource::Counted => "counters",
            SpeedSource::Guess(_) => "guess",
        },
        "backlog_bytes": outlook.backlog.map(|backlog| backlog.0),
        "capped": outlook.is_capped,
        "worst_stall_s": outlook.stall().map(|stall| stall.as_secs_f64()),
    })
}
