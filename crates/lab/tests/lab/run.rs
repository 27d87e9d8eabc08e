//! `unstall run` on modelled disks, judged by the disks' own counters.

mod bounds;
pub mod caches;
mod controls;
mod durability;
mod errors;
mod letting_go;
mod many_files;
mod peers;
mod power_cut;
mod reads;
mod strangers;
mod summary;
pub mod support;
mod survival;
