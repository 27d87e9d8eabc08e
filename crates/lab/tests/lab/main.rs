//! The lab tier: tests on modelled disks, one module a topic. They need root, and run with
//! `cargo test -p unstall-lab --test lab -- --ignored --test-threads 1`.
#![allow(clippy::unwrap_used)]

mod cleanup;
mod drain;
mod guard;
mod models;
mod outputs;
mod record;
mod run;
mod sampler;
mod serve;
mod strangers;
mod tune;
mod tuning;
mod writer;
