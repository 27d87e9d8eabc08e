//! `unstall run` on modelled disks, judged by the disks' own counters.

mod bounds;
mod controls;
mod durability;
mod errors;
mod letting_go;
mod power_cut;
mod strangers;
mod summary;
pub mod support;
mod survival;
