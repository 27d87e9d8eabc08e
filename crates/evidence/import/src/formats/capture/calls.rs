//! Replies paired with their calls, and each pair handed to its session.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use unstall_timeline::Capture;

use super::rpc::{self, Body, Call, Message, Reply};
use super::session::{Pending, Session};
use super::{Flow, Seen, median_age};

const SESSIONS_MAX: usize = 256;
/// When this many calls wait, the older half is taken as never answered.
const PENDING_MAX: usize = 1 << 17;
/// At least this many finished calls are remembered, so that a late copy does not count again.
const SETTLED_MIN: usize = 1 << 16;
const NFS_PORT: u16 = 2049;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    session: usize,
    client_port: u16,
    xid: u32,
}

#[derive(Default)]
pub struct Calls {
    sessions: Vec<Session>,
    /// By client and server.
    index: HashMap<(IpAddr, IpAddr), usize>,
    is_crowded: bool,
    pending: HashMap<Key, Pending>,
    /// The calls that were answered or are not followed: the newer ones, and the older.
    settled: [HashSet<Key>; 2],
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    pub fn add(&mut self, flow: Flow, seen: Seen, message: &Message) {
        match &message.body {
            Body::Call(call) => self.call(flow, seen, message.xid, call),
            Body::Reply(reply) => self.reply(flow.reversed(), seen, message.xid, reply),
        }
    }

    /// `flow` is the call's.
    fn key(&self, flow: Flow, xid: u32) -> Option<Key> {
        let session = *self.index.get(&(flow.from.ip(), flow.to.ip()))?;
        Some(Key { session, client_port: flow.from.port(), xid })
    }

    fn is_settled(&self, key: Key) -> bool {
        self.settled.iter().any(|keys| keys.contains(&key))
    }

    fn settle(&mut self, key: Key) {
        if self.settled[0].len() >= SETTLED_MIN {
            self.settled.swap(0, 1);
            self.settled[0].clear();
        }
        self.settled[0].insert(key);
    }

    fn call(&mut self, flow: Flow, seen: Seen, xid: u32, call: &Call) {
        let is_nfs = call.program == rpc::NFS && matches!(call.version, 3 | 4);
        let hosts = (flow.from.ip(), flow.to.ip());
        if is_nfs && !self.index.contains_key(&hosts) {
            if self.sessions.len() == SESSIONS_MAX {
                self.is_crowded = true;
                return;
            }
            self.index.insert(hosts, self.sessions.len());
            self.sessions.push(Session::new(hosts, seen));
        }
        let Some(key) = self.key(flow, xid) else { return };
        if !is_nfs {
            return self.settle(key);
        }
        if self.pending.contains_key(&key) || self.is_settled(key) {
            return self.sessions[key.session].repeat();
        }
        let Some(pending) = self.sessions[key.session].call(seen, call) else {
            return self.settle(key);
        };
        if self.pending.len() >= PENDING_MAX {
            let median = median_age(&self.pending, |pending| pending.seen.packet);
            self.pending.retain(|_, pending| pending.seen.packet > median);
        }
        self.pending.insert(key, pending);
    }

    fn reply(&mut self, flow: Flow, seen: Seen, xid: u32, reply: &Reply) {
        let Some(key) = self.key(flow, xid) else { return };
        match self.pending.remove(&key) {
            Some(pending) => {
                self.sessions[key.session].reply(seen, &pending, reply);
                self.settle(key);
            }
            None if flow.to.port() == NFS_PORT && !self.is_settled(key) => {
                self.sessions[key.session].stray(seen, reply);
            }
            None => {}
        }
    }

    /// What was seen in the input numbered `input`. What was left out goes in `notes`.
    pub fn finish(self, input: u32, notes: &mut Vec<String>) -> Vec<Capture> {
        if self.is_crowded {
            notes.push(format!(
                "Only the first {SESSIONS_MAX} pairs of a client and a server were followed."
            ));
        }
        self.sessions.into_iter().map(|session| session.finish(input, notes)).collect()
    }
}
