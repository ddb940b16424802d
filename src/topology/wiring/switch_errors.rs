//! The error counters of InfiniBand's switches over a run.

use std::collections::BTreeMap;

use crate::model::port::CounterHistory;
use crate::topology::read::ibqueryerrors::SwitchCounter;
use crate::units::Moment;
use crate::wire::tool::IbPort;

#[derive(Debug, Default)]
pub struct SwitchErrors {
    /// By the port through which a subnet is read.
    subnets: BTreeMap<Option<IbPort>, BTreeMap<SwitchCounter, CounterHistory>>,
    pub last_read: Moment,
}

impl SwitchErrors {
    /// A counter that `totals` lacks is at 0, or its switch didn't answer.
    pub fn record(
        &mut self,
        subnet: Option<IbPort>,
        totals: Vec<(SwitchCounter, u64)>,
        now: Moment,
    ) {
        let is_first = !self.subnets.contains_key(&subnet);
        let known = self.subnets.entry(subnet).or_default();
        for (id, total) in totals {
            let first = || CounterHistory::new(id.counter, if is_first { total } else { 0 });
            known.entry(id).or_insert_with(first).record(total, now);
        }
        self.last_read = now;
    }

    pub fn counters(&self) -> impl Iterator<Item = (&SwitchCounter, &CounterHistory)> {
        self.subnets.values().flatten()
    }
}
