//! What the survey does with an agent's message that fails its checks.

use super::Survey;
use crate::model::validate::{self, Invalid};
use crate::model::{HostEvent, HostId, HostState, Metric};
use crate::plan::Job;
use crate::wire::Message;
use crate::wire::probe::{Measurement, Outcome};

impl Survey {
    /// The news, or what takes the place of an invalid message.
    pub(super) fn validated(&mut self, host: HostId, news: HostEvent) -> Option<HostEvent> {
        let HostEvent::Message(message) = &news else {
            return Some(news);
        };
        let is_facts = matches!(message, Message::Facts(_));
        let known = &self.books.cluster[host];
        // With no facts the host would be waited for, and never probed.
        if !is_facts && known.state == HostState::Connecting {
            return Some(HostEvent::Down(Invalid::NoFacts.reason()));
        }
        let Err(invalid) = self.check_probe_id(message).and(validate::message(message)) else {
            return Some(news);
        };
        if is_facts && !known.is_up() {
            return Some(HostEvent::Down(invalid.reason()));
        }
        self.remarks.add_refusal(host, &invalid);
        invalid.substitute(message).map(HostEvent::Message)
    }

    /// A result of the wrong kind fails its probe, whose cell would otherwise wait for ever.
    pub(super) fn validated_outcome(&mut self, job: Job, outcome: Outcome) -> Outcome {
        match (job.metric, &outcome.result) {
            (Metric::Latency, Ok(Measurement::Burst(_)))
            | (Metric::Bandwidth, Ok(Measurement::Train(_))) => {
                let invalid = Invalid::NoSuchProbe;
                self.remarks.add_refusal(job.pair.from, &invalid);
                invalid.failed_probe(&outcome)
            }
            _ => outcome,
        }
    }

    /// An earlier id is no fault: a result may arrive after its probe was given up.
    fn check_probe_id(&self, message: &Message) -> Result<(), Invalid> {
        match (message, &self.planner) {
            (Message::Outcome(id, _), Some(planner)) if *id >= planner.next_probe_id() => {
                Err(Invalid::NoSuchProbe)
            }
            _ => Ok(()),
        }
    }
}
