//! Single decisions. The lab's simulation tests whole runs, against its disk models.

use super::*;

const JOB: JobId = JobId(1);
const SPEED: Rate = Rate::mib_per_s(40);
const CEILING: Bytes = Bytes::mib(512);

fn open(queued: Bytes) -> Backlog {
    Backlog { queued, has_open_file: true, ..Backlog::default() }
}

/// A controller and its clock, on a flat disk.
struct Rig {
    controller: Controller,
    now: Duration,
}

impl Rig {
    fn new(settings: Settings) -> Self {
        Self { controller: Controller::for_disk(settings), now: Duration::ZERO }
    }

    fn step(&mut self, backlog: Backlog) -> Action {
        self.controller.step(self.now, Observation::Backlog(JOB, backlog))
    }

    fn window(&mut self, backlog: Backlog) -> Window {
        match self.step(backlog) {
            Action::Write(window) => window,
            other => panic!("{other:?}"),
        }
    }

    fn answer(&mut self, written: Written) {
        self.now += written.time;
        self.controller.observe(self.now, Observation::Written(written));
    }

    /// After 60 MiB in windows of assumed size, on a device that writes whole folios.
    fn trained(folio: Bytes) -> Self {
        let (mut rig, mut asked, mut sent) = (Self::new(Settings::new(CEILING)), 0, 0);
        while asked < Bytes::mib(60).0 {
            let backlog = Backlog { holds: Holds::Caller, ..open(Bytes::mib(8)) };
            let bytes = rig.window(backlog).size;
            asked += bytes.0;
            let more = asked.next_multiple_of(folio.0) - sent;
            sent += more;
            let time = SPEED.time_for(Bytes(more));
            rig.answer(Written { bytes, time, amount: Amount::Assumed, ..Written::default() });
        }
        rig
    }

    /// The percentage of the time in which the job writes, beside a neighbour who uses every pause.
    fn percent_kept(&mut self, has_neighbour: bool) -> u32 {
        let mut busy = Duration::ZERO;
        while self.now < Duration::from_secs(5) {
            let backlog = Backlog { holds: Holds::ShimAndKernel, ..open(Bytes::mib(2)) };
            match self.step(backlog) {
                Action::Write(Window { size: bytes, .. }) => {
                    let neighbours =
                        Neighbours { is_waiting: has_neighbour, ..Neighbours::default() };
                    let (time, neighbours) = (SPEED.time_for(bytes), Some(neighbours));
                    self.answer(Written { bytes, time, neighbours, ..Written::default() });
                    busy += time;
                }
                Action::Pause(length) => {
                    self.now += length;
                    self.controller.observe(self.now, Observation::Queue { is_quiet: false });
                }
                other => panic!("{other:?}"),
            }
        }
        (busy.div_duration_f64(self.now) * 100.0).round() as u32
    }
}

#[test]
fn the_allowance_is_a_second_of_work_whatever_the_folios() {
    for folio in [Bytes::kib(4), Bytes::mib(2)] {
        let rig = Rig::trained(folio);
        let allowed = rig.controller.limit(rig.now, JOB).allowed;
        assert!((Bytes::mib(36)..Bytes::mib(44)).contains(&allowed), "{folio}: {allowed}");
    }
}

#[test]
fn the_delay_is_the_time_that_the_excess_takes() {
    let mut rig = Rig::trained(Bytes::kib(4));
    let allowed = rig.controller.limit(rig.now, JOB).allowed;
    let mut delay = |queued| {
        rig.controller.observe(rig.now, Observation::Backlog(JOB, open(queued)));
        rig.controller.delay(rig.now, JOB)
    };
    assert_eq!(delay(allowed), Duration::ZERO);
    assert!((99..=101).contains(&delay(allowed + Bytes::mib(4)).as_millis()));
    assert_eq!(delay(Bytes(u64::MAX)), WAIT_MAX);
}

#[test]
fn the_hold_tightens_as_the_backlog_grows() {
    let mut rig = Rig::trained(Bytes::kib(4));
    let holds = [4, 30, 80].map(|mib| rig.window(open(Bytes::mib(mib))));
    assert!(matches!(holds.map(|window| window.hold), [Hold::Loose(_), Hold::Firm, Hold::Tight]));
    assert_eq!(holds.map(|window| window.lead > Bytes::ZERO), [true, true, false]);
}

#[test]
fn a_small_backlog_waits_unless_somebody_waits_for_it() {
    let (mut rig, small) = (Rig::trained(Bytes::kib(4)), open(Bytes::kib(8)));
    assert_eq!(rig.step(small), Action::Idle);
    assert_eq!(rig.window(Backlog { urgency: Urgency::Awaited, ..small }).job, JOB);
}

#[test]
fn closed_files_are_left_alone_while_nothing_would_warn_of_an_unmount() {
    let mut rig = Rig::trained(Bytes::kib(4));
    let closed = Backlog { has_open_file: false, ..open(Bytes::mib(8)) };
    assert_eq!(rig.step(closed), Action::Idle);
    assert_eq!(rig.window(Backlog { holds: Holds::ShimAndKernel, ..closed }).job, JOB);
    assert_eq!(rig.window(Backlog { urgency: Urgency::Draining, ..closed }).job, JOB);
}

#[test]
fn files_are_opened_with_more_care_as_space_runs_out() {
    let spaces = [(2000, 9000), (300, 200), (300, 400), (100, 0), (50, 200), (24, 0)]
        .map(|(free, held)| Space::of(Bytes::mib(free), Bytes::mib(held)));
    use Space::{Ample, Low, Short};
    assert_eq!(spaces, [Ample, Ample, Low, Low, Short, Short]);

    let mut rig = Rig::trained(Bytes::kib(4));
    let window = rig.window(Backlog { space: Low, ..open(Bytes::mib(4)) });
    assert_eq!((window.hold, window.lead), (Hold::Tight, Bytes::ZERO));
}

#[test]
fn a_busy_neighbour_gets_its_share_and_an_absent_one_costs_nothing() {
    let run = |share: Option<&str>, has_neighbour| {
        let share = share.map(|text| text.parse().unwrap());
        let mut rig = Rig::new(Settings { share, ..Settings::new(CEILING) });
        (rig.percent_kept(has_neighbour), rig.controller.squeeze().is_some())
    };
    let (kept, is_squeezed) = run(None, true);
    assert!((90..=92).contains(&kept) && is_squeezed, "{kept}");
    let (kept, is_squeezed) = run(Some("50%"), true);
    assert!((46..=50).contains(&kept) && !is_squeezed, "{kept}");
    assert_eq!(run(Some("10%"), true), (10, false));
    assert_eq!([None, Some("10%")].map(|share| run(share, false)), [(100, false); 2]);
}

#[test]
fn a_failed_window_teaches_no_speed() {
    let mut rig = Rig::new(Settings::new(CEILING));
    let (bytes, time) = (rig.window(open(Bytes::mib(2))).size, Duration::from_micros(80));
    rig.answer(Written { bytes, time, amount: Amount::Failed, ..Written::default() });
    assert_eq!(rig.controller.speed(), None);
}

#[test]
fn an_nfs_round_goes_out_two_pieces_at_a_time_and_ends_with_one_commit() {
    let (mut nfs, now) = (Controller::for_nfs(Settings::new(CEILING)), Duration::ZERO);
    let mut step = |queued, sent, unanswered| {
        nfs.observe(now, Observation::Unanswered(Some(Bytes::kib(unanswered))));
        let backlog = Backlog { in_flight: Bytes::kib(sent), ..open(Bytes::kib(queued)) };
        nfs.step(now, Observation::Backlog(JOB, backlog))
    };
    let piece = Action::Send(JOB, Bytes::kib(128));
    assert_eq!(step(64, 0, 0), Action::Idle);
    assert_eq!(step(512, 128, 128), piece);
    assert_eq!(step(512, 256, 256), Action::AwaitAnswers);
    assert_eq!(step(24, 1000, 0), piece, "the rest of a complete round");
    assert_eq!(step(0, 1024, 128), Action::Commit);
    assert_eq!(step(9000, 0, 0), Action::Commit, "a writer that nothing else holds");
}

#[test]
fn tiny_files_are_synced_only_once_their_backlog_is_small() {
    let mut rig = Rig::trained(Bytes::kib(4));
    let size = rig.controller.window();
    let tiny = |windows| Backlog {
        may_sync: true,
        holds: Holds::ShimAndKernel,
        ..open(size.scale(windows))
    };
    assert_eq!([1.0, 4.0, 5.0].map(|it| rig.window(tiny(it)).syncs), [true, true, false]);
    assert_eq!(rig.controller.limit(rig.now, JOB).allowed, size.scale(2.0));
    assert!(!rig.window(Backlog { may_sync: false, ..tiny(8.0) }).syncs);
}
