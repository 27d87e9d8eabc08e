//! The socket that steers a running disk: each connection carries one order and its answer.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use unstall_core::Rate;

use super::Server;
use crate::model::{Counters, Model};
use crate::wire::AsRate;

/// A change to a running disk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// No change.
    Report,
    /// `None` is unlimited speed.
    Model(Option<Model>),
    Speed(#[serde(with = "AsRate")] Rate),
    FailWrites(bool),
    ResetCounters,
    /// Takes memory for the whole disk. Requests wait meanwhile.
    Preallocate,
}

impl Order {
    /// Has the server at `socket` carry out the order, and returns its counters afterwards.
    pub(crate) fn send(self, socket: &Path) -> Result<Counters> {
        let exchange = || -> Result<Counters> {
            let mut stream = UnixStream::connect(socket)?;
            stream.write_all(&serde_json::to_vec(&self)?)?;
            let mut answer = Vec::new();
            stream.read_to_end(&mut answer)?;
            Ok(serde_json::from_slice(&answer)?)
        };
        exchange().with_context(|| format!("the disk at {} does not answer", socket.display()))
    }
}

/// Answers a client whose order is ready to be read. An order is small, and arrives in one piece.
pub(super) fn answer(mut client: UnixStream, server: &mut Server) -> Result<()> {
    let mut order = [0; 1024];
    let len = client.read(&mut order)?;
    let (now, drive) = (server.now(), &mut server.drive);
    match serde_json::from_slice(&order[..len])? {
        Order::Report => {}
        Order::Model(model) => drive.set_model(now, model),
        Order::Speed(speed) => drive.set_speed(now, speed),
        Order::FailWrites(failing) => drive.fail_writes(failing),
        Order::ResetCounters => drive.reset_counters(),
        Order::Preallocate => server.preallocate()?,
    }
    Ok(client.write_all(&serde_json::to_vec(&server.drive.counters())?)?)
}
