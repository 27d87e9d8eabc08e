//! Serves one [`Disk`] over the Network Block Device protocol, on a private Unix socket.
//!
//! Each connection has a thread that parses requests and answers those that the disk can serve at
//! once. The others go to the connection's workers, in separate lanes for reads, changes and
//! commits, so that one kind does not wait for another. Data moves in pieces of a fixed size, so
//! memory does not depend on what clients ask for.

mod budget;
mod connection;
mod disk;
pub mod handshake;
mod server;
mod socket;
pub mod wire;

pub use disk::Disk;
pub use server::{CONNECTIONS_MAX, Event, Summary, serve};
pub use socket::Socket;
