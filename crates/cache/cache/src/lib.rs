//! A write-back block cache of fixed memory, whose backlog is bounded in time.
//!
//! ```
//! use unstall_cache::{Bytes, Cache, FileId, Folder};
//!
//! # let folder = tempfile::tempdir()?;
//! let cache = Cache::builder(Bytes::mib(32)).start(Folder::open(folder.path())?)?;
//! cache.write(FileId(1), 0, b"some data")?;
//! cache.commit(FileId(1))?;
//! assert_eq!(cache.len(FileId(1))?, 9);
//! cache.close()?;
//! # std::io::Result::Ok(())
//! ```
//!
//! # The contract
//!
//! 1. A read returns what the writes that had returned before it left there. Calls that overlap in
//!    both time and range may mix, block by block.
//! 2. A commit or checkpoint that returns `Ok` covers every change that had returned before it was
//!    called. Those survive any crash, provided that the [`Backend`] keeps its own contract.
//! 3. After a crash, each byte that no commit covered has its committed value or a later one.
//!    There is no order among them, and a block may be torn.
//! 4. Once a write, sync, truncation, punch, deletion or log flush has failed for a file, its
//!    unwritten data is dropped, and every call on it fails until it is deleted. So does every
//!    checkpoint. A failed sync is never tried again: the kernel has forgotten the data, and would
//!    report success. One failure is not final: a file that [`Folder`] could not open for want of
//!    descriptors or the kernel's memory. Its data stays, and is tried again every 50 ms. After
//!    2 s of that, calls that wait for the backend get the error, and may be repeated.
//! 5. A block reaches the backend only after the [log](Builder::log) has been flushed as far as the
//!    highest [`Lsn`] that was written to it. Before a truncation, punch, discard or deletion, flush
//!    the log yourself.
//! 6. A write never syncs, and never writes another's data out. It may read a block that it covers
//!    in part.
//!
//! # Lock order
//!
//! The cache has one lock, and it comes last: the backend and the log hook are always called
//! without it. It is held to copy one cluster at most, or to reorder the queue at a commit.
//!
//! A call may wait for the flusher, which may be in the log hook. So the backend and the hook must
//! not call the cache, nor take a lock that a caller of the cache holds.

mod backend;
mod backends;
mod buffer;
mod builder;
mod cache;
mod config;
mod engine;
mod job;
#[cfg(test)]
mod sim;
mod stats;
mod threads;

pub use backend::{Backend, FileId, Lsn, Synced};
pub use backends::{Device, Folder};
pub use builder::Builder;
pub use cache::Cache;
pub use stats::{Checkpoint, Stats};
pub use unstall_core::{Bytes, Rate};
