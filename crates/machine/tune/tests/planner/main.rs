//! The planner, on invented machines.
#![allow(clippy::unwrap_used)]

mod fixture;
mod limits;
mod nfs;
mod queues;
mod reading;
mod trials;
