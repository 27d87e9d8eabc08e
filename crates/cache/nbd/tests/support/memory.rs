//! A disk in memory that tells written bytes from durable ones, and can be held up or fail.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard};

use unstall_core::Bytes;
use unstall_nbd::Disk;

use super::client::PATIENCE;

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Read,
    Write,
    Punch,
    Commit,
}

#[derive(Default)]
pub struct State {
    pub written: Vec<u8>,
    pub durable: Vec<u8>,
    /// Whether `try_read` and `try_write` succeed.
    pub is_quick: bool,
    pub punches: usize,
    /// Calls of this kind wait, and how many do.
    pub held: Option<Call>,
    pub waiting: usize,
    /// Calls of this kind fail if they cover this byte.
    pub fault: Option<(Call, u64, ErrorKind)>,
}

pub struct Memory {
    state: Mutex<State>,
    changed: Condvar,
}

impl Memory {
    pub fn new(size: usize) -> Self {
        let state = State { written: vec![0; size], durable: vec![0; size], ..State::default() };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let result = action(&mut self.state.lock().unwrap());
        self.changed.notify_all();
        result
    }

    pub fn when(&self, is_met: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap();
        let waited = self.changed.wait_timeout_while(state, PATIENCE, |state| !is_met(state));
        let (state, wait) = waited.unwrap();
        assert!(!wait.timed_out());
        state
    }

    fn call(
        &self,
        call: Call,
        range: Range<u64>,
        action: impl FnOnce(&mut State, Range<usize>),
    ) -> io::Result<()> {
        assert!(range.start < range.end && range.end <= self.size().0, "{range:?}");
        self.with(|state| state.waiting += usize::from(state.held == Some(call)));
        let mut state = self.when(|state| state.held != Some(call));
        match state.fault {
            Some((failing, at, kind)) if failing == call && range.contains(&at) => Err(kind.into()),
            _ => {
                action(&mut state, range.start as usize..range.end as usize);
                Ok(())
            }
        }
    }
}

impl Disk for Memory {
    fn size(&self) -> Bytes {
        self.with(|state| Bytes(state.written.len() as u64))
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.call(Call::Read, offset..offset + buffer.len() as u64, |state, range| {
            buffer.copy_from_slice(&state.written[range]);
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.call(Call::Write, offset..offset + data.len() as u64, |state, range| {
            state.written[range].copy_from_slice(data);
        })
    }

    fn try_read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.with(|state| state.is_quick) && self.read(offset, buffer).is_ok()
    }

    fn try_write(&self, offset: u64, data: &[u8]) -> bool {
        self.with(|state| state.is_quick) && self.write(offset, data).is_ok()
    }

    fn punch(&self, range: Range<u64>) -> io::Result<()> {
        self.call(Call::Punch, range, |state, range| {
            state.written[range].fill(0);
            state.punches += 1;
        })
    }

    fn commit(&self) -> io::Result<()> {
        self.commit_range(0..self.size().0)
    }

    fn commit_range(&self, range: Range<u64>) -> io::Result<()> {
        self.call(Call::Commit, range, |state, range| {
            state.durable[range.clone()].copy_from_slice(&state.written[range]);
        })
    }
}
