//! The public `Cache`, with real threads, over real files.
#![allow(clippy::unwrap_used)]

mod device;
mod folder;
mod support;
