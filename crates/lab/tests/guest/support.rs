//! What the tests of `unstall run` share.

use std::thread;

use unstall_core::Bytes;
use unstall_lab::{Guest, Kernel, Outcome, unstall_binary};

use crate::script;

/// A script that has succeeded on one kernel.
pub struct Boot {
    pub kernel: Kernel,
    pub outcome: Outcome,
}

impl Boot {
    pub fn bytes(&self, name: &str) -> Bytes {
        Bytes(self.outcome.figure(name).unwrap())
    }

    /// What the script printed after `name: `, on the first such line.
    pub fn note(&self, name: &str) -> Option<&str> {
        self.outcome.output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The backlog of the copy `name` stayed under `limit`.
    #[track_caller]
    pub fn assert_held(&self, name: &str, limit: Bytes) {
        let peak = self.bytes(name);
        assert!(peak < limit, "Linux {}: {name} piled up {peak}", self.kernel);
    }

    /// The disk had taken `size` by the time that the copy `name` returned.
    #[track_caller]
    pub fn assert_written(&self, name: &str, size: Bytes) {
        let written = self.bytes(&format!("{name}_written"));
        assert!(written >= size, "Linux {}: {name} returned after {written}", self.kernel);
    }
}

/// Runs the script `name` on both kernels at once, since a guest mostly waits for its disk.
pub fn on_both_kernels(
    name: &str,
    arguments: &[&str],
    equip: impl Fn(Guest) -> Guest + Sync,
) -> [Boot; 2] {
    let unstall = unstall_binary().unwrap();
    let boot = |kernel| {
        let guest = equip(Guest::new(kernel).binaries(unstall.parent().unwrap()));
        let outcome = guest.run(&script(name), arguments).and_then(Outcome::success);
        let outcome = outcome.unwrap_or_else(|error| panic!("Linux {kernel}: {error:#}"));
        println!("Linux {kernel}:\n{}", outcome.output);
        Boot { kernel, outcome }
    };
    thread::scope(|scope| {
        Kernel::ALL.map(|kernel| scope.spawn(move || boot(kernel))).map(|boot| boot.join().unwrap())
    })
}
