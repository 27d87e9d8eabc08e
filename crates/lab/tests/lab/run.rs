//! `unstall run` on modelled disks, judged by the disks' own counters.

mod bounds;
mod controls;
mod durability;
mod errors;
mod letting_go;
mod support;
mod survival;
