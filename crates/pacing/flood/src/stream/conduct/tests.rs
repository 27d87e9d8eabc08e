use std::collections::BTreeSet;

use super::*;

const MIB: u64 = 1 << 20;
const SPEED: Rate = Rate::mib_per_s(40);

/// A file's dirty blocks, and what has been concluded from them.
struct Model {
    dirty: BTreeSet<u64>,
    size: u64,
    position: u64,
    now: Instant,
    is_counted: bool,
    conduct: Conduct,
}

fn counter(dirty: &BTreeSet<u64>) -> impl Fn(Range<u64>) -> Bytes {
    |range| {
        Bytes(dirty.range(range.start / BLOCK..range.end.div_ceil(BLOCK)).count() as u64 * BLOCK)
    }
}

impl Model {
    fn new(size: u64, is_counted: bool) -> Self {
        let (dirty, conduct) = Default::default();
        let mut model =
            Self { dirty, size, position: size, now: Instant::now(), is_counted, conduct };
        model.look(None);
        model
    }

    fn write(&mut self, range: Range<u64>) {
        self.dirty.extend(range.start / BLOCK..range.end / BLOCK);
        (self.size, self.position) = (self.size.max(range.end), range.end);
    }

    fn look(&mut self, after_ms: Option<u64>) -> Verdict {
        let unheld = after_ms.map(Duration::from_millis);
        self.now += unheld.unwrap_or_default();
        let (now, size, position) = (self.now, self.size, Some(self.position));
        let look = Look { now, size, position, unheld, is_thorough: true };
        self.conduct.look(look, self.is_counted.then(|| counter(&self.dirty)));
        self.conduct.verdict(now, SPEED, Bytes::mib(40))
    }

    fn drain(&mut self) {
        while let Some((range, bytes)) =
            self.conduct.next(Bytes::kib(256), self.is_counted.then(|| counter(&self.dirty)))
        {
            self.dirty.retain(|block| !range.contains(&(block * BLOCK)));
            self.conduct.sent(&range, bytes);
        }
    }
}

#[test]
fn a_fast_stream_is_held_and_all_of_it_is_sent_whether_counted_or_guessed() {
    for (is_counted, old) in [(true, 0), (false, 0), (true, 900 * MIB), (false, 900 * MIB)] {
        let mut file = Model::new(old, is_counted);
        for step in 0..4 {
            file.write(old + step * 5 * MIB..old + (step + 1) * 5 * MIB);
            assert_eq!(file.look(Some(5)), Verdict::Hold);
            assert_eq!(file.conduct.backlog(), Bytes::mib(5));
            file.drain();
            assert!(file.dirty.is_empty());
        }
    }
}

#[test]
fn a_light_writer_is_a_victim_however_much_has_piled_up() {
    let mut file = Model::new(0, true);
    for step in 0..60 {
        file.write(step * MIB..(step + 1) * MIB);
        assert_eq!(file.look(Some(500)), Verdict::Victim);
    }
}

#[test]
fn a_file_that_is_synced_often_is_a_victim_until_it_floods() {
    let mut file = Model::new(0, true);
    let verdicts = [8, 8, 8, 8, 50].map(|mib| {
        file.dirty.clear();
        file.write(file.size..file.size + mib * MIB);
        file.look(Some(10))
    });
    use Verdict::{Hold, Victim};
    assert_eq!(verdicts, [Hold, Hold, Victim, Victim, Hold]);
}

#[test]
fn pages_here_and_there_are_scattered_and_are_all_found() {
    let mut file = Model::new(400 * MIB, true);
    (0..1000).map(|n| n * 7919 % 51_200 * 8192).for_each(|at| file.write(at..at + 8192));
    assert_eq!(file.look(Some(5)), Verdict::Store);
    file.drain();
    assert!(file.dirty.is_empty());
}

#[test]
fn a_rewriter_runs_free_unless_its_file_is_too_large_to_keep() {
    for (mib, verdict) in [(20, Verdict::Rewritten), (400, Verdict::Hold)] {
        let mut file = Model::new(0, true);
        file.write(0..mib * MIB);
        assert_eq!(file.look(Some(20)), Verdict::Hold);
        file.conduct.sent(&(0..mib * MIB), Bytes::mib(mib));
        file.write(0..mib * MIB);
        assert_eq!(file.look(Some(20)), verdict);
    }
}

#[test]
fn a_few_fast_runs_are_held_and_a_table_that_is_slowly_all_dirtied_is_not() {
    for (step_ms, verdict) in [(10, Verdict::Hold), (2000, Verdict::Store)] {
        let mut file = Model::new(400 * MIB, true);
        let verdicts = [0, 4, 8].map(|at| {
            (0..4)
                .map(|run| (run * 100 + at) * MIB)
                .for_each(|start| file.write(start..start + 4 * MIB));
            file.look(Some(step_ms))
        });
        assert_eq!(verdicts[2], verdict);
        file.drain();
        assert!(file.dirty.is_empty());
    }
}

#[test]
fn what_is_read_too_is_held_only_while_it_is_made_or_grows() {
    use Verdict::{Hold, Store};
    let verdict = |is_read, age_ms, start: u64, step_mib: u64| {
        let mut file = Model::new(64 * MIB, true);
        file.conduct = Conduct::new(is_read);
        [age_ms, Some(5), Some(5)]
            .into_iter()
            .zip(0..)
            .map(|(after, step)| {
                file.write((start + step * step_mib) * MIB..(start + (step + 1) * step_mib) * MIB);
                file.look(after)
            })
            .fold(Hold, |_, last| last)
    };
    assert_eq!(verdict(true, None, 0, 8), Store, "a table under VACUUM");
    assert_eq!(verdict(true, Some(5), 0, 2), Store, "a new log, in large folios");
    assert_eq!(verdict(true, Some(5), 0, 8), Hold, "a download that set its size first");
    assert_eq!(verdict(true, None, 64, 8), Hold, "an archive that is added to");
    assert_eq!(verdict(false, None, 0, 8), Hold, "an image that is written over");
}

#[test]
fn a_file_whose_size_was_set_first_is_held_early_unless_it_turns_out_to_be_synced() {
    let mut file = Model::new(64 * MIB, true);
    file.conduct = Conduct { has_blank_end: true, ..Conduct::new(true) };
    let verdicts = [0, 2, 4].map(|at| {
        file.dirty.clear();
        file.write(at * MIB..(at + 2) * MIB);
        file.look(Some(2))
    });
    assert_eq!(verdicts, [Verdict::Hold, Verdict::Hold, Verdict::Store]);
}

#[test]
fn a_flush_in_the_middle_of_a_count_does_not_make_a_stream_a_store() {
    let mut file = Model::new(0, true);
    file.write(0..5 * MIB);
    let (now, size, unheld) = (file.now, file.size, Some(Duration::from_millis(5)));
    let dirty = std::cell::Cell::new(Bytes::mib(5));
    let look = Look { now, size, position: None, unheld, is_thorough: true };
    file.conduct.look(look, Some(|_| dirty.take()));
    assert!(!file.conduct.is_store());
}

#[test]
fn what_the_kernel_sends_of_a_stream_counts_until_the_disk_has_it() {
    let (mut file, target) = (Model::new(0, true), Bytes::mib(40));
    let mut in_flight = BTreeSet::new();
    for step in 0..10 {
        file.write(step * 5 * MIB..(step + 1) * 5 * MIB);
        file.look(Some(5));
        in_flight.append(&mut file.dirty);
        file.look(Some(5));
        file.conduct.follow_sweep(file.now, counter(&in_flight));
        assert_eq!(file.conduct.is_swept_past(target), step >= 8, "{step}");
    }
    assert_eq!(file.look(Some(5)), Verdict::Hold);
    file.conduct.follow_sweep(file.now, |_| Bytes::ZERO);
    assert!(!file.conduct.is_swept_past(target));
    assert_eq!(file.look(Some(5)), Verdict::Victim);
}

#[test]
fn pages_that_write_back_has_passed_over_do_not_make_a_stream_a_store() {
    let mut file = Model::new(0, true);
    file.write(0..20 * MIB);
    file.look(Some(5));
    file.drain();
    file.write(MIB..3 * MIB);
    file.write(20 * MIB..22 * MIB);
    assert_eq!(file.look(Some(5)), Verdict::Hold);
    assert_eq!(file.conduct.backlog(), Bytes::mib(2));
}
