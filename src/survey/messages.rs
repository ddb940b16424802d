//! Validates the hosts' events and messages, and applies them to the cluster.

use super::Survey;
use crate::model::port::Port;
use crate::model::settings::Origin;
use crate::model::validate::{self, Invalid};
use crate::model::{Busy, Change, Cluster, HostEvent, HostId, HostState};
use crate::units::Moment;
use crate::wire::Message;

impl Survey {
    pub(super) fn handle_host_event(&mut self, host: HostId, event: HostEvent, now: Moment) {
        match event {
            HostEvent::Up { login } => {
                self.login_addresses[host.index()] = login;
                self.liveness.record_login(host, now);
            }
            HostEvent::Message(message) => {
                self.liveness.record_message(host, now);
                self.handle_message(host, message, now);
            }
            HostEvent::Down(reason) => {
                let state = &self.cluster[host].state;
                if !matches!(state, HostState::Down { reason: known, .. } if *known == reason) {
                    self.apply(Change::Down { host, reason }, now);
                    self.rail_debounce.record_change(now);
                    self.timers.schedule_full_scan_soon(now);
                }
            }
            HostEvent::Note(note) => self.notes.add_for(host, note),
        }
    }

    fn handle_message(&mut self, host: HostId, message: Message, now: Moment) {
        match message {
            Message::Facts(mut facts) => {
                facts.login_address = facts.login_address.or(self.login_addresses[host.index()]);
                self.wiring.record_facts(host, facts.has_lldpctl);
                self.apply(Change::Facts { host, facts }, now);
                self.rail_debounce.record_change(now);
                self.timers.schedule_full_scan_soon(now);
            }
            Message::Listening(address, port) => {
                self.apply(
                    Change::Listening {
                        host,
                        address,
                        port,
                    },
                    now,
                );
                self.dispatch([host], now);
            }
            Message::Ports(sample) => {
                self.apply(Change::Ports { host, sample }, now);
                self.phase.record_final_counters(host);
                self.handle_sample(host, now);
            }
            Message::Power(sample) => {
                self.apply(Change::Power { host, sample }, now);
                self.handle_sample(host, now);
            }
            Message::Outcome(id, outcome) => {
                if let Some(planner) = &mut self.planner {
                    planner.record_outcome(&self.cluster, host, id, outcome, now);
                }
            }
            Message::Pong => {
                if let Some(planner) = &mut self.planner {
                    planner.record_pong(&self.cluster, host, now);
                }
            }
            Message::Tool(tool, output) => self.handle_tool_output(host, &tool, output, now),
            Message::Script(_) | Message::WantsHelper(_) => {}
        }
    }

    fn handle_sample(&mut self, host: HostId, now: Moment) {
        self.update_busy(host, now);
        if self
            .planner
            .as_ref()
            .is_some_and(|planner| !planner.has_finished_first_sweep())
        {
            self.dispatch([host], now);
        }
    }

    pub(super) fn update_busy(&mut self, host: HostId, now: Moment) {
        let busy = why_busy(&self.cluster, host);
        let known = self.cluster[host].busy.as_ref();
        // A job's traffic rate changes every second, and is not worth recording each time.
        let is_traffic = |busy| matches!(busy, Some(&Busy::Traffic { .. }));
        let is_no_news =
            is_traffic(busy.as_ref()) && (is_traffic(known) || self.load_hides_jobs(now));
        if busy.as_ref() != known && !is_no_news {
            self.apply(Change::Busy { host, busy }, now);
        }
    }

    /// Returns the event if it is valid, or else its substitute, if it has one.
    pub(super) fn validated(&mut self, host: HostId, event: HostEvent) -> Option<HostEvent> {
        let HostEvent::Message(message) = &event else {
            return Some(event);
        };
        let is_facts = matches!(message, Message::Facts(_));
        let known = &self.cluster[host];
        // A host that sends no facts would be waited for, and never probed.
        if !is_facts && known.state == HostState::Connecting {
            return Some(HostEvent::Down(Invalid::NoFacts.reason()));
        }
        let Err(invalid) = self.check_probe_id(message).and(validate::message(message)) else {
            return Some(event);
        };
        if is_facts && !known.is_up() {
            return Some(HostEvent::Down(invalid.reason()));
        }
        self.notes.add_refusal(host, &invalid);
        invalid.substitute(message).map(HostEvent::Message)
    }

    /// An old id is valid: a result may arrive after its probe was abandoned.
    fn check_probe_id(&self, message: &Message) -> Result<(), Invalid> {
        match (message, &self.planner) {
            (Message::Outcome(id, _), Some(planner)) if *id >= planner.next_probe_id() => {
                Err(Invalid::NoSuchProbe)
            }
            _ => Ok(()),
        }
    }
}

fn why_busy(cluster: &Cluster, host: HostId) -> Option<Busy> {
    if cluster.settings().origin == Origin::Local {
        return None;
    }
    let known = &cluster[host];
    let is_probed = |port: &Port| cluster.rail_carried_by(host, &port.facts.name).is_some();
    let traffic = known.ports.iter().find_map(|port| {
        let rate = port.job_traffic(cluster.configured_rate(host))?;
        // A job may use any RDMA device, and not only those that fabtop can probe.
        let has_rdma = port.facts.rdma.is_some() && !known.is_login_port(&port.facts);
        (has_rdma || is_probed(port)).then(|| Busy::Traffic {
            port: port.facts.name.clone(),
            rate,
        })
    });
    let uncounted = || {
        let port = (known.ports.iter()).find(|port| port.hides_rdma_traffic && is_probed(port))?;
        Some(Busy::UncountedRdma {
            port: port.facts.name.clone(),
        })
    };
    let unknown_gpu = || {
        Some(Busy::GpuUnknown(
            known.power.unknown_gpu_reason()?.to_owned(),
        ))
    };
    let computing = known.power.gpu_computing().then_some(Busy::Gpu);
    computing
        .or(traffic)
        .or_else(unknown_gpu)
        .or_else(uncounted)
}
