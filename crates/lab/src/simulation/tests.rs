//! What must hold on any disk. `UNSTALL_SEEDS` sets how many are tried.

use std::ops::Range;

use fastrand::Rng;

use super::*;

const ENDLESS: Bytes = Bytes::mib(1 << 20);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Calls `check` with a random disk, neighbour and endless copy for each seed.
fn for_any_disk(time_max: Duration, check: impl Fn(u64, Scenario, &mut Rng)) {
    let seeds = std::env::var("UNSTALL_SEEDS").map_or(48, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let (_, model) = random.choice(Model::named()).unwrap();
        let speed = Rate(model.speed.0 / 4 * random.u64(1..=6));
        let neighbour =
            random.choice([Neighbour::None, Neighbour::Light, Neighbour::Busy]).unwrap();
        let copy = Scenario::copy(model.with_speed(speed), ENDLESS);
        println!("seed {seed}: {neighbour:?} on {:?}", copy.model);
        check(seed, Scenario { neighbour, time_max, ..copy }, &mut random);
    }
}

fn during(run: &Run, span: Range<u64>) -> impl Iterator<Item = &Turn> {
    run.turns
        .iter()
        .filter(move |turn| (seconds(span.start)..seconds(span.end)).contains(&turn.end))
}

fn written(run: &Run, span: Range<u64>, job: usize) -> Bytes {
    during(run, span).filter(|turn| turn.job == job).map(|turn| turn.bytes).sum()
}

/// A steady disk: one with burst credit slows down by itself.
fn steady(scenario: &mut Scenario) {
    scenario.model.burst = None;
}

/// Nobody flushes a drive's cache. That makes its speed swing, and the window follows.
fn unflushed(scenario: &mut Scenario) {
    if scenario.model.cache.is_some() {
        scenario.neighbour = Neighbour::None;
    }
}

#[test]
fn a_seed_replays_exactly() {
    let scenario = Scenario::copy(Model::seeking(), Bytes::mib(200));
    assert_eq!(scenario.run(7).waits, scenario.run(7).waits);
    assert_ne!(scenario.run(7).waits, scenario.run(8).waits);
}

#[test]
fn the_backlog_is_bounded_in_time_however_many_jobs_there_are() {
    for_any_disk(seconds(8), |seed, mut scenario, random| {
        steady(&mut scenario);
        scenario.jobs = vec![Job::copy(ENDLESS); random.usize(1..=4)];
        // What a drive's cache swallows at first makes it look faster than it is.
        let cache = scenario.model.cache.map_or(Bytes::ZERO, |cache| cache.size);
        let bound = scenario.model.speed.over(Duration::from_millis(1250)) + cache.scale(3.0);
        // Each job has the opening allowance until the others have shown themselves.
        let bound = bound + Bytes::mib(2 * scenario.jobs.len() as u64);
        let most = scenario.run(seed).backlog_max();
        assert!(most <= bound, "seed {seed}: {most} > {bound}");
    });
}

#[test]
fn the_kernel_hold_alone_bounds_the_backlog_too() {
    for_any_disk(seconds(12), |seed, mut scenario, random| {
        steady(&mut scenario);
        let block = Bytes::kib(4 << random.u32(0..=5));
        scenario.jobs = vec![Job { holds: Holds::Kernel, block, ..Job::copy(ENDLESS) }];
        scenario.neighbour = Neighbour::None;
        let run = scenario.run(seed);
        let most = run.backlog_max();
        // The writer may run free for one loose window, and for as long again if that overruns.
        let free = Duration::from_millis(240);
        assert!(
            most <= scenario.model.speed.over(seconds(1)) + MEMORY_SPEED.over(free),
            "seed {seed}: {most}"
        );
    });
}

#[test]
fn the_backlog_follows_a_disk_that_slows_down_and_the_job_one_that_speeds_up() {
    for_any_disk(seconds(32), |seed, mut scenario, _| {
        steady(&mut scenario);
        let (fast, slow) = (scenario.model.speed, Rate(scenario.model.speed.0 / 5));
        scenario.events = vec![(seconds(8), Event::Speed(slow)), (seconds(20), Event::Speed(fast))];
        let run = scenario.run(seed);
        let late = during(&run, 16..20).map(|turn| turn.backlog).max().unwrap_or_default();
        assert!(late <= slow.over(seconds(1)), "seed {seed}: {late} at {slow}");
        let (before, after) = (written(&run, 4..8, 0), written(&run, 28..32, 0));
        assert!(after >= before.scale(0.6), "seed {seed}: {before}, then {after}");
    });
}

#[test]
fn write_errors_neither_stop_the_job_nor_open_the_backlog() {
    for_any_disk(seconds(600), |seed, mut scenario, random| {
        steady(&mut scenario);
        let (size, from) = (scenario.model.speed.over(seconds(6)), random.u64(0..3));
        scenario.jobs = vec![Job::copy(size)];
        scenario.events =
            vec![(seconds(from), Event::Failing(true)), (seconds(from + 2), Event::Failing(false))];
        let run = scenario.run(seed);
        let cache = scenario.model.cache.map_or(Bytes::ZERO, |cache| cache.size);
        assert!(run.is_finished, "seed {seed}");
        assert!(run.backlog_max() <= size.scale(0.25) + cache.scale(3.0), "seed {seed}");
    });
}

#[test]
fn jobs_share_a_disk_equally_whenever_they_came() {
    for_any_disk(seconds(20), |seed, mut scenario, random| {
        steady(&mut scenario);
        unflushed(&mut scenario);
        let job = |at| {
            let block = Bytes::kib(4 << random.u32(0..=5));
            Job { start: seconds(at), block, ..Job::copy(ENDLESS) }
        };
        scenario.jobs = Vec::from([0, 2, 6].map(job));
        let run = scenario.run(seed);
        let shares = [0, 1, 2].map(|job| written(&run, 6..20, job));
        let (least, most) = (*shares.iter().min().unwrap(), *shares.iter().max().unwrap());
        assert!(least >= most.scale(0.75), "seed {seed}: {shares:?}");
    });
}

#[test]
fn neither_a_small_job_nor_a_neighbour_starves_beside_a_flood() {
    for_any_disk(seconds(12), |seed, mut scenario, _| {
        steady(&mut scenario);
        let (size, neighbour) =
            (scenario.model.speed.over(Duration::from_millis(100)), scenario.neighbour);
        scenario.jobs.push(Job { start: seconds(5), ..Job::copy(size) });
        let run = scenario.run(seed);
        assert_eq!(written(&run, 5..8, 1), size, "seed {seed}");
        assert!(
            (5..12).step_by(2).all(|at| written(&run, at..at + 2, 0) > Bytes::ZERO),
            "seed {seed}"
        );
        // Left to the kernel, a neighbour would get one request in for each whole backlog.
        assert!(
            neighbour == Neighbour::None || run.wait_p99() < seconds(3),
            "seed {seed}: {:?}",
            run.waits
        );
    });
}

#[test]
fn on_a_steady_disk_the_window_settles_and_the_throughput_is_even() {
    for_any_disk(seconds(40), |seed, mut scenario, _| {
        steady(&mut scenario);
        unflushed(&mut scenario);
        let run = scenario.run(seed);
        let spans = (10..40).step_by(3).map(|at| written(&run, at..at + 3, 0));
        let (least, most) = (spans.clone().min().unwrap(), spans.max().unwrap());
        assert!(least >= most.scale(0.6), "seed {seed}: {least} to {most}");
        // A trial of another size is two steps, or a few more for a climb.
        let sizes: Vec<_> = during(&run, 10..40).map(|turn| turn.size).collect();
        let is_step = |pair: &&[Bytes]| pair[0].max(pair[1]) > pair[0].min(pair[1]).scale(1.3);
        let steps = sizes.windows(2).filter(is_step).count();
        assert!(steps <= 20, "seed {seed}: {steps} steps");
    });
}

#[test]
fn a_share_is_kept_beside_a_busy_neighbour_and_a_light_one_leaves_the_job_more() {
    let written = |neighbour| {
        let mut scenario = Scenario::copy(Model::flat(), ENDLESS);
        (scenario.neighbour, scenario.time_max) = (neighbour, seconds(10));
        scenario.settings.share = Some("30%".parse().unwrap());
        written(&scenario.run(1), 0..10, 0).0 * 100 / Model::flat().speed.over(seconds(10)).0
    };
    let percent = [Neighbour::Busy, Neighbour::Light, Neighbour::None].map(written);
    assert!((25..=33).contains(&percent[0]) && percent[1] > 75 && percent[2] > 90, "{percent:?}");
}

#[test]
fn a_rate_is_kept_on_any_disk() {
    for_any_disk(seconds(10), |seed, mut scenario, _| {
        let rate = Rate(scenario.model.speed.0 / 4);
        (scenario.settings.rate, scenario.neighbour) = (Some(rate), Neighbour::None);
        let (got, due) = (written(&scenario.run(seed), 0..10, 0), rate.over(seconds(10)));
        assert!(got <= due.scale(1.02) && got >= due.scale(0.9), "seed {seed}: {got} of {due}");
    });
}

#[test]
fn a_cache_is_flushed_for_a_neighbour_and_otherwise_rarely() {
    let run = |model, neighbour| {
        Scenario { neighbour, time_max: seconds(20), ..Scenario::copy(model, ENDLESS) }.run(1)
    };
    let shared = run(Model::cached(), Neighbour::Light);
    assert!(shared.wait_p99() < Duration::from_millis(40), "{:?}", shared.wait_p99());
    assert!(shared.flushes as usize > shared.turns.len() * 9 / 10);
    // Each window of the opening is flushed, and then one for each second of work.
    let alone = run(Model::cached(), Neighbour::None).flushes;
    assert!((20..100).contains(&alone), "{alone}");
    let free = run(Model::flat(), Neighbour::Light).flushes;
    assert!(free < 30, "{free}");
}

#[test]
fn the_window_does_not_grow_while_the_disk_keeps_up() {
    let window = |speed| {
        let mut scenario = Scenario::copy(Model::cloud(), ENDLESS);
        (scenario.jobs[0].speed, scenario.time_max) = (speed, seconds(10));
        during(&scenario.run(1), 5..10).map(|turn| turn.size).max().unwrap()
    };
    let [slow, fast] = [Rate::mib_per_s(30), MEMORY_SPEED].map(window);
    assert!(slow < fast.scale(0.5), "{slow}, {fast}");
}
