//! Work that the kernel may hold up, done on a thread that nobody has to wait for.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

/// A thread that answers one question at a time. It ends once this is dropped and it is free.
#[derive(Debug)]
pub struct Errand<Q, A> {
    questions: Sender<Q>,
    answers: Receiver<A>,
    is_out: bool,
}

impl<Q: Send + 'static, A: Send + 'static> Errand<Q, A> {
    /// If the thread cannot be started, no question gets an answer.
    pub fn new(name: &str, mut work: impl FnMut(Q) -> A + Send + 'static) -> Self {
        let ((questions, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let serve = move || inbox.iter().try_for_each(|question| outbox.send(work(question)));
        drop(thread::Builder::new().name(name.into()).spawn(serve));
        Self { questions, answers, is_out: false }
    }

    /// The answer, if it comes within `patience`. While an earlier question is open, this one is
    /// dropped, and the earlier answer is returned if it has come.
    pub fn ask(&mut self, question: Q, patience: Duration) -> Option<A> {
        let patience = if self.is_out { Duration::ZERO } else { patience };
        if !self.is_out {
            self.questions.send(question).ok()?;
        }
        let answer = self.answers.recv_timeout(patience).ok();
        self.is_out = answer.is_none();
        answer
    }

    /// Whether a question is open.
    pub fn is_out(&self) -> bool {
        self.is_out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_hangs_holds_nobody_up_and_its_answer_is_kept() {
        let (release, gate) = mpsc::channel();
        let mut errand = Errand::new("test", move |n: u32| gate.recv().map(|()| n).ok());
        assert_eq!(errand.ask(1, Duration::ZERO), None);
        assert_eq!(errand.ask(2, Duration::MAX), None);
        release.send(()).ok();
        assert_eq!(
            std::iter::repeat_with(|| errand.ask(3, Duration::MAX)).flatten().next(),
            Some(Some(1))
        );
    }
}
