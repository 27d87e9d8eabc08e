//! The running machine, for the commands that cannot do without its /proc.

use anyhow::{Context, Result};
use unstall_host::Root;
use unstall_host::memory::Unwritten;

/// Without /proc, a stalled machine would pass for an idle one.
pub fn root() -> Result<Root> {
    let root = Root::live();
    Unwritten::read(&root).context("this takes a mounted /proc")?;
    Ok(root)
}
