//! The limit on written data that has left the sockets and has not reached the disk.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};

const TOTAL: usize = 4 << 20;

/// Shared by all connections.
#[derive(Default)]
pub struct Budget {
    used: Mutex<usize>,
    freed: Condvar,
}

/// One connection's use of the budget.
pub struct Account<'a> {
    budget: &'a Budget,
    loans: AtomicUsize,
}

/// The right to hold some bytes, until it is dropped.
pub struct Loan<'a> {
    account: &'a Account<'a>,
    len: usize,
}

impl<'a> Account<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, loans: AtomicUsize::new(0) }
    }

    pub fn is_clear(&self) -> bool {
        self.loans.load(SeqCst) == 0
    }

    /// Waits for room. A clear account never waits, so that a stuck client cannot stop another.
    pub fn borrow(&'a self, len: usize) -> Loan<'a> {
        let used = self.budget.used.lock().unwrap_or_else(PoisonError::into_inner);
        let is_full = |used: &mut usize| *used + len > TOTAL && !self.is_clear();
        let waited = self.budget.freed.wait_while(used, is_full);
        *waited.unwrap_or_else(PoisonError::into_inner) += len;
        self.loans.fetch_add(1, SeqCst);
        Loan { account: self, len }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let Account { budget, loans } = self.account;
        loans.fetch_sub(1, SeqCst);
        *budget.used.lock().unwrap_or_else(PoisonError::into_inner) -= self.len;
        budget.freed.notify_all();
    }
}
