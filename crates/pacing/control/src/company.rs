//! Whether somebody else keeps using the device.

use std::time::Duration;

use crate::tunables::{COMPANY_GAP_MAX, COMPANY_GAP_MIN, COMPANY_MEMORY};

#[derive(Debug, Default)]
pub struct Company {
    last_seen: Option<Duration>,
    present_until: Duration,
}

impl Company {
    /// Notes a request that was not a job's.
    pub fn saw(&mut self, now: Duration) {
        match self.last_seen.map(|then| now.saturating_sub(then)) {
            Some(gap) if gap < COMPANY_GAP_MIN => return,
            Some(gap) if gap <= COMPANY_GAP_MAX => self.present_until = now + COMPANY_MEMORY,
            _ => {}
        }
        self.last_seen = Some(now);
    }

    pub fn is_present(&self, now: Duration) -> bool {
        now < self.present_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_user_is_company_and_a_journal_is_not() {
        let after = |uses_ms: &[u64], now_ms| {
            let mut company = Company::default();
            uses_ms.iter().for_each(|&at| company.saw(Duration::from_millis(at)));
            company.is_present(Duration::from_millis(now_ms))
        };
        assert!(after(&[0, 50, 100, 150], 160));
        assert!(after(&[0, 1000], 5000));
        assert!(!after(&[0, 1000], 7000));
        assert!(!after(&[0, 10, 20, 5000, 5010, 10_000], 10_001));
    }
}
