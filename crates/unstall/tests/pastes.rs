//! Invented pastes that tempt a wrong verdict.

use std::process::Command;

fn explain(name: &str) -> serde_json::Value {
    let path = format!("{}/tests/pastes/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_unstall"));
    let output = command.args(["explain", "--json", &path]).output().expect("it runs");
    serde_json::from_slice(&output.stdout).expect("it prints JSON")
}

#[test]
fn trouble_is_not_called_healthy() {
    for name in ["slow-requests", "slow-commits", "ends-in-trouble", "cut-rows"] {
        assert_ne!(explain(name)["verdict"], "healthy", "{name}");
    }
}

#[test]
fn a_reader_or_a_committer_after_a_burst_does_not_accuse_write_back() {
    for name in ["small-reads", "small-commits"] {
        assert_ne!(explain(name)["verdict"], "write-back", "{name}");
    }
}

#[test]
fn only_the_kernels_own_recent_errors_count() {
    for name in ["old-error", "error-in-sql", "error-in-prose"] {
        assert!(!explain(name).to_string().contains("device-errors"), "{name}");
    }
    assert_eq!(explain("old-error")["verdict"], "write-back");
}
