//! `unstall serve` on modelled disks, used through other people's NBD clients.

mod backends;
mod clients;
mod disks;
mod rewrites;
mod support;
mod trim;
