//! The lines between guard and its pacer: orders one way, and reports the other.
#![no_main]

#[path = "../../../crates/pacing/flood/src/orders.rs"]
mod orders;

use serde::Serialize;
use serde::de::DeserializeOwned;
use unstall_core::Share;
use unstall_flood::{Message, Totals};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, mut totals) = (String::from_utf8_lossy(input), Totals::default());
    for line in text.lines() {
        for assignment in read::<orders::Orders>(line).into_iter().flat_map(|it| it.assignments) {
            let _ = assignment.share.parse::<Share>();
            for rule in assignment.named.iter().chain(&assignment.exempt) {
                rule.matches(&assignment.disks, &text);
            }
        }
        let Some(Message::Reports(reports)) = read(line) else { continue };
        for report in reports {
            let before = totals.waits.count();
            totals.add(&report.totals);
            assert!(totals.waits.count() >= before, "a counter went backwards");
            report.floods.iter().map(unstall_guard::status::to_record).for_each(drop);
        }
    }
});

/// What is accepted is sent on as one line that means the same.
fn read<T: Serialize + DeserializeOwned + PartialEq>(line: &str) -> Option<T> {
    let value = serde_json::from_str(line).ok()?;
    let sent = serde_json::to_string(&value).expect("what was read can be sent");
    assert!(!sent.contains('\n') && serde_json::from_str(&sent).is_ok_and(|back: T| back == value));
    Some(value)
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, size_max: usize, seed: u32| {
    unstall_fuzz::text::mutate(data, size, size_max, seed)
});
