//! `unstall guard`, confined to a modelled disk.

mod backstop;
mod floods;
mod reads;
mod safety;
mod support;
mod turns;
