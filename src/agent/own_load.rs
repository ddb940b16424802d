//! The load that this agent itself causes, so that it isn't taken for someone's job.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::wire::ports::Traffic;

#[derive(Clone, Default)]
pub struct OwnLoad(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    traffic: HashMap<String, Traffic>,
    running: usize,
    last_ended: Option<Instant>,
}

/// A bandwidth probe or a study counts as running until this is dropped.
pub struct Loading(OwnLoad);

impl OwnLoad {
    /// Counts bytes, headers included. Call it while a transfer runs, not only at its end.
    pub fn add(&self, port: &str, more: Traffic) {
        let mut ledger = self.ledger();
        let total = ledger.traffic.entry(port.to_owned()).or_default();
        total.sent += more.sent;
        total.received += more.received;
    }

    pub fn traffic(&self, port: &str) -> Traffic {
        self.ledger().traffic.get(port).copied().unwrap_or_default()
    }

    pub fn begin(&self) -> Loading {
        self.ledger().running += 1;
        Loading(self.clone())
    }

    pub fn loaded_since(&self, start: Instant) -> bool {
        let ledger = self.ledger();
        ledger.running > 0 || ledger.last_ended.is_some_and(|ended| ended > start)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        let mut ledger = self.0.ledger();
        ledger.running -= 1;
        ledger.last_ended = Some(Instant::now());
    }
}
