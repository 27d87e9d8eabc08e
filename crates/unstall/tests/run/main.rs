//! `unstall run` as a user runs it: a paced program behaves exactly as it does alone.
#![allow(clippy::unwrap_used, unsafe_code)]

mod children;
mod compiled;
mod data;
mod helper;
mod inheritance;
mod leases;
mod messages;
mod pty;
mod shim;
mod stack;
mod status;
mod support;
mod symbols;
mod terminal;
