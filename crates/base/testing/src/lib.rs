//! What the tests of several crates share: waiting for a condition, and giving up on a machine that
//! cannot run a test.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Whether `is_so` became true within [`PATIENCE`].
#[must_use]
pub fn comes_true(mut is_so: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_so() {
        if began.elapsed() > PATIENCE {
            return false;
        }
        sleep(Duration::from_millis(2));
    }
    true
}

/// Fails the test unless `is_so` becomes true.
#[track_caller]
pub fn wait_for(what: &str, is_so: impl FnMut() -> bool) {
    assert!(comes_true(is_so), "gave up waiting for {what}");
}

/// Whether the machine has what a test needs. If not, the test is skipped, or fails where `$CI` is set.
#[must_use]
#[track_caller]
pub fn can_run<T>(need: Result<T, impl Display>) -> bool {
    can_run_if(need, std::env::var_os("CI").is_some())
}

#[track_caller]
fn can_run_if<T>(need: Result<T, impl Display>, must_run: bool) -> bool {
    let Err(reason) = need else { return true };
    assert!(!must_run, "this test must run in CI, and cannot: {reason}");
    eprintln!("skipped: {reason}");
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_that_cannot_run_is_skipped_only_outside_ci() {
        assert!(can_run_if(Ok::<_, &str>(()), true));
        assert!(!can_run_if(Err::<(), _>("no disk"), false));
        assert!(std::panic::catch_unwind(|| can_run_if(Err::<(), _>("no disk"), true)).is_err());
    }
}
