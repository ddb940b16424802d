//! Collects the agents' replies to a study.

use std::collections::BTreeMap;

use crate::model::validate;
use crate::wire::Message;
use crate::wire::power::PowerSample;
use crate::wire::probe::{Outcome, ProbeId};
use crate::wire::script::{Rank, ScriptError, ScriptId, ScriptMessage, ScriptReport};

/// Far from the survey's own ids.
pub const RDMA_PROBE: ProbeId = ProbeId(1 << 62);

#[derive(Default)]
pub struct Replies {
    pub reports: BTreeMap<ScriptId, Result<ScriptReport, ScriptError>>,
    pub clocks: BTreeMap<Rank, Result<(), String>>,
    pub outcome: Option<Outcome>,
    pub power: BTreeMap<Rank, Vec<PowerSample>>,
}

impl Replies {
    /// An invalid message counts as a failure, or as an unknown reading, with its reason.
    pub fn add(&mut self, host: Rank, message: &Message) {
        if let Err(invalid) = validate::message(message) {
            if let Some(substitute) = invalid.substitute(message) {
                self.add(host, &substitute);
            }
            return;
        }
        match message {
            Message::Script(ScriptMessage::Report(id, report)) => {
                self.reports.insert(*id, report.clone());
            }
            Message::Script(ScriptMessage::FrequencySet(set)) => {
                self.clocks.insert(host, set.clone());
            }
            Message::Outcome(RDMA_PROBE, outcome) => self.outcome = Some(outcome.clone()),
            Message::Power(sample) => self.power.entry(host).or_default().push(*sample.clone()),
            _ => {}
        }
    }

    pub fn has_all(&self, scripts: &[(ScriptId, Rank)]) -> bool {
        scripts.iter().all(|(id, _)| self.reports.contains_key(id))
    }

    pub fn fault(&self) -> Option<(ScriptId, &ScriptError)> {
        let mut reports = self.reports.iter();
        reports.find_map(|(id, report)| Some((*id, report.as_ref().err()?)))
    }
}
