//! What the control thread wants changed. While the hands are held up, only the latest wish counts.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use unstall_core::{Bytes, Rate};
use unstall_tune::{Goal, Queue};

use super::place::Id;

/// The settings of a device that are set, yielded and restored together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Cap,
    Queue,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// `None` lifts it.
    Cap(Id, Option<Bytes>),
    /// `None` gives it back.
    Queue(Id, Option<(Queue, Rate)>),
    /// Fits the host's limits to this device, on a kernel that cannot cap it alone.
    Host(Id, Goal),
    /// Looks for settings that others have changed.
    Inspect,
    /// Restores everything, and carries on.
    Reset,
    /// Restores everything, and ends.
    Finish,
}

impl Order {
    fn id(&self) -> Option<&Id> {
        match self {
            Self::Cap(id, _) | Self::Queue(id, _) | Self::Host(id, _) => Some(id),
            Self::Inspect | Self::Reset | Self::Finish => None,
        }
    }

    fn replaces(&self, earlier: &Self) -> bool {
        matches!(self, Self::Reset | Self::Finish)
            || (discriminant(self) == discriminant(earlier) && self.id() == earlier.id())
    }
}

#[derive(Default)]
pub struct Orders {
    waiting: Mutex<VecDeque<Order>>,
    arrived: Condvar,
}

impl Orders {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Order>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn give(&self, order: Order) {
        let mut waiting = self.lock();
        waiting.retain(|earlier| !order.replaces(earlier));
        waiting.push_back(order);
        self.arrived.notify_one();
    }

    /// Waits for the next one.
    pub fn take(&self) -> Order {
        let mut waiting = self.lock();
        loop {
            if let Some(order) = waiting.pop_front() {
                return order;
            }
            waiting = self.arrived.wait(waiting).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_order_replaces_its_like_and_the_end_replaces_all() {
        let id = |name: &str| Id { name: name.into(), identity: Default::default() };
        let cap = |name, mib| Order::Cap(id(name), Some(Bytes::mib(mib)));
        let orders = Orders::default();
        let all = [cap("sda", 1), Order::Queue(id("sda"), None), cap("sdb", 2), cap("sda", 3)];
        all.iter().for_each(|order| orders.give(order.clone()));
        assert_eq!(*orders.lock(), &all[1..]);
        orders.give(Order::Finish);
        assert_eq!(*orders.lock(), [Order::Finish]);
    }
}
