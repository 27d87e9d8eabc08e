//! Writing to NFS: pieces whose commits nobody waits for, and then one wait for all of them.

use std::collections::HashSet;
use std::sync::{MutexGuard, PoisonError};
use std::time::Instant;

use unstall_core::{Bytes, Round};

use super::{Lane, State};
use crate::control::TARGET;
use crate::ledger::Piece;

impl Lane {
    /// Sends data as it is written, until the round is complete, somebody waits or writing stops.
    pub(super) fn write_round<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        let (began, mut sent, mut bytes) = (Instant::now(), Vec::<Piece>::new(), Bytes::ZERO);
        let (mut asked, mut answered) = (None, 0);
        while let Some(law) = &state.control.rounds
            && !law.is_complete(bytes, began.elapsed())
        {
            let (piece, grain) = (law.piece(bytes), state.control.grain());
            let is_early = |state: &mut State| state.ledger.queued < piece && !state.is_pressing();
            let waited = self.due.wait_timeout_while(state, TARGET, is_early);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            asked = asked.or_else(|| (state.excess() > Bytes::ZERO).then(Instant::now));
            let pieces = state.ledger.take(piece, grain, true);
            if pieces.is_empty() {
                break;
            }
            drop(state);
            pieces.iter().for_each(|piece| piece.handle.start(piece.range.clone()));
            // A commit queues behind the writes on its connection, so few may be on their way.
            sent[answered..].iter().for_each(|piece| piece.handle.wait(piece.range.clone()));
            answered = sent.len();
            bytes += pieces.iter().map(Piece::size).sum();
            sent.extend(pieces);
            state = self.state();
        }
        // The commit takes along whatever else its files have queued.
        let (queued, grain) = (state.ledger.queued, state.control.grain());
        sent.extend(state.ledger.take(queued, grain, true));
        drop(state);

        let (asked, mut files) = (asked.unwrap_or_else(Instant::now), HashSet::new());
        for piece in sent.iter().filter(|piece| files.insert(piece.id)) {
            piece.handle.commit();
        }
        let bytes = sent.iter().map(Piece::size).sum();
        let round = Round { bytes, time: began.elapsed(), wait: asked.elapsed() };

        let mut state = self.state();
        if let Some(law) = &mut state.control.rounds
            && sent.iter().all(|piece| piece.handle.fault.check().is_ok())
        {
            law.record(round);
        }
        self.retire(state, sent);
    }
}
