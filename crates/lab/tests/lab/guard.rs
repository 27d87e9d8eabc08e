//! `unstall guard`, confined to a modelled disk.

mod backstop;
mod floods;
mod safety;
mod support;
mod turns;
