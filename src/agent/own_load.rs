//! Counts the load that this agent causes, so that the head doesn't mistake it for a user's job.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::wire::ports::Traffic;

#[derive(Clone, Default)]
pub struct OwnLoad(Arc<Mutex<LoadTotals>>);

#[derive(Default)]
struct LoadTotals {
    traffic: HashMap<String, Traffic>,
    running: usize,
    last_ended: Option<Instant>,
}

/// A bandwidth probe or a study counts as running until this is dropped.
pub struct LoadGuard(OwnLoad);

impl OwnLoad {
    /// Counts bytes, headers included. Call this during a transfer, not only at the end.
    pub fn add(&self, port: &str, more: Traffic) {
        let mut totals = self.totals();
        let total = totals.traffic.entry(port.to_owned()).or_default();
        total.sent += more.sent;
        total.received += more.received;
    }

    pub fn traffic(&self, port: &str) -> Traffic {
        self.totals().traffic.get(port).copied().unwrap_or_default()
    }

    pub fn begin(&self) -> LoadGuard {
        self.totals().running += 1;
        LoadGuard(self.clone())
    }

    pub fn loaded_since(&self, start: Instant) -> bool {
        let totals = self.totals();
        totals.running > 0 || totals.last_ended.is_some_and(|ended| ended > start)
    }

    fn totals(&self) -> MutexGuard<'_, LoadTotals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for LoadGuard {
    fn drop(&mut self) {
        let mut totals = self.0.totals();
        totals.running -= 1;
        totals.last_ended = Some(Instant::now());
    }
}
