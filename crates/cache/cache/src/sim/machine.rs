//! Simulated threads and a simulated clock, which drive the engine as the real ones do.
//!
//! One turn is one hold of the lock, or one call to the backend. Nobody wakes without a reason: a
//! caller needs news or its deadline, and a worker needs `due`. So a lost wake-up is a deadlock.

use std::time::Duration;
use std::{io, mem};

use super::call::{Call, Reply, Steps};
use super::random::Random;
use crate::config::Config;
use crate::engine::{Engine, Lane, Step};
use crate::job::Job;

const NEVER: Duration = Duration::MAX;
const TURNS_MAX: u64 = 2_000_000;

/// The callers above the engine, and the storage under it. Clients are the first threads.
pub trait World {
    /// A client's next call, or `None` to end it.
    fn call(&mut self, client: usize, now: Duration) -> Option<Call>;
    /// Returns how long the client rests.
    fn returned(&mut self, client: usize, result: io::Result<Reply>, now: Duration) -> Duration;
    /// Returns the time until the job takes effect, and from then until the engine hears of it.
    fn began(&mut self, thread: usize, job: &Job, engine: &Engine, now: Duration) -> [Duration; 2];
    fn run(&mut self, thread: usize, job: &mut Job) -> io::Result<()>;
    fn ended(&mut self, _thread: usize, _job: &Job, _result: &io::Result<()>) {}
    /// Follows every turn.
    fn inspect(&mut self, _thread: usize, _engine: &Engine) {}
}

#[derive(Default)]
enum State {
    #[default]
    Ready,
    /// On a condition variable.
    Waiting,
    Sent(Job, Duration),
    Answered(Job, io::Result<()>),
}

#[derive(Default)]
struct Thread {
    /// A client has none.
    lane: Option<Lane>,
    steps: Option<Steps>,
    state: State,
    wakes: Duration,
}

pub struct Machine {
    pub engine: Engine,
    pub now: Duration,
    /// The odds that time passes although a thread could run.
    pub preemption: u64,
    threads: Vec<Thread>,
    /// For each lane, the worker that was called and has yet to answer.
    called: [Option<usize>; 2],
    random: Random,
    turns: u64,
}

impl Machine {
    pub fn new(config: &Config, clients: usize, random: Random) -> Self {
        let lanes = (0..clients).map(|_| None).chain(config.lanes().map(Some));
        Self {
            engine: Engine::new(config.clone()).unwrap(),
            now: Duration::ZERO,
            preemption: 0,
            threads: lanes.map(|lane| Thread { lane, ..Thread::default() }).collect(),
            called: [None; 2],
            random,
            turns: 0,
        }
    }

    /// Gives one thread a turn. Returns false once nothing will ever happen again.
    pub fn turn(&mut self, world: &mut impl World) -> bool {
        let alarms = || self.threads.iter().map(|thread| thread.wakes).filter(|&at| at < NEVER);
        let Some(first) = alarms().min() else {
            assert!(self.threads.iter().all(|thread| thread.steps.is_none()), "a call hangs");
            return false;
        };
        self.turns += 1;
        assert!(self.turns < TURNS_MAX, "the engine never comes to rest");
        self.now = self.now.max(first);
        if self.random.one_in(self.preemption) {
            self.now += self.random.delay();
        }
        let runnable = || (0..self.threads.len()).filter(|&id| self.threads[id].wakes <= self.now);
        let id = runnable().nth(self.random.below(runnable().count() as u64) as usize).unwrap();

        let (state, wakes) = match mem::take(&mut self.threads[id].state) {
            State::Sent(mut job, delay) => {
                let result = world.run(id, &mut job);
                (State::Answered(job, result), self.now + delay)
            }
            State::Answered(job, result) => {
                world.ended(id, &job, &result);
                match self.engine.finish(job, result, self.now) {
                    Err(error) if self.threads[id].lane.is_none() => {
                        self.end(id, Err(error), world)
                    }
                    _ => (State::Ready, self.now),
                }
            }
            State::Ready | State::Waiting => match self.threads[id].lane {
                Some(lane) => self.work(id, lane, world),
                None => self.drive(id, world),
            },
        };
        // A thread does not hear its own news.
        self.summon();
        (self.threads[id].state, self.threads[id].wakes) = (state, wakes);
        world.inspect(id, &self.engine);
        true
    }

    fn drive(&mut self, id: usize, world: &mut impl World) -> (State, Duration) {
        let Some(steps) = &mut self.threads[id].steps else {
            self.threads[id].steps = world.call(id, self.now).map(|call| call.steps());
            return (State::Ready, if self.threads[id].steps.is_some() { self.now } else { NEVER });
        };
        match steps(&mut self.engine, self.now) {
            Err(error) => self.end(id, Err(error), world),
            Ok(Step::Done(reply)) => self.end(id, Ok(reply), world),
            Ok(Step::Sleep(until)) => (State::Ready, until),
            Ok(Step::Wait(until)) => (State::Waiting, until),
            Ok(Step::Run(job)) => self.send(id, job, world),
        }
    }

    fn end(
        &mut self,
        id: usize,
        result: io::Result<Reply>,
        world: &mut impl World,
    ) -> (State, Duration) {
        self.threads[id].steps = None;
        (State::Ready, self.now + world.returned(id, result, self.now))
    }

    fn work(&mut self, id: usize, lane: Lane, world: &mut impl World) -> (State, Duration) {
        self.called[lane as usize].take_if(|called| *called == id);
        let due = self.engine.due(lane).unwrap_or(NEVER);
        let job = self.engine.take(lane, self.now);
        assert_eq!(job.is_some(), due <= self.now, "{lane:?}: `take` and `due` disagree");
        job.map_or((State::Waiting, due), |job| self.send(id, job, world))
    }

    fn send(&mut self, id: usize, job: Job, world: &mut impl World) -> (State, Duration) {
        let [there, back] = world.began(id, &job, &self.engine, self.now);
        (State::Sent(job, back), self.now + there)
    }

    fn summon(&mut self) {
        let waits =
            |thread: &Thread, lane| thread.lane == lane && matches!(thread.state, State::Waiting);
        if self.engine.take_news() {
            for caller in self.threads.iter_mut().filter(|thread| waits(thread, None)) {
                caller.wakes = self.now;
            }
        }
        for lane in [Lane::Flusher, Lane::Syncer] {
            let idle = self.threads.iter_mut().enumerate();
            let idle = idle.filter(|(_, thread)| waits(thread, Some(lane)));
            if self.called[lane as usize].is_none()
                && let Some((id, worker)) = idle.min_by_key(|(_, thread)| thread.wakes)
                && self.engine.due(lane).is_some_and(|due| due < worker.wakes)
            {
                (worker.wakes, self.called[lane as usize]) = (self.now, Some(id));
            }
        }
    }
}
