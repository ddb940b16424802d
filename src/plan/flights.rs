//! The probes that are under way. A host takes part in one at a time.

use std::collections::BTreeMap;

use super::job::Job;
use crate::cluster::Metric;
use crate::inventory::HostId;
use crate::units::{Bytes, Moment};
use crate::wire::probe::{Outcome, ProbeId};

#[derive(Debug)]
pub struct Flight {
    pub job: Job,
    pub started: Moment,
    pub allowance: Option<Bytes>,
    /// A blocked outcome, held until the receiver shows that it is alive.
    pub held: Option<Box<Outcome>>,
    /// The bandwidth probes that ran beside it at its start or, once it has landed, at either end.
    pub company: u16,
}

#[derive(Debug)]
pub struct Flights {
    flights: BTreeMap<ProbeId, Flight>,
    by_host: Vec<Option<ProbeId>>,
    pub next_id: ProbeId,
    bursts: usize,
    /// The company that each of the choosy flights accepts.
    limits: BTreeMap<ProbeId, usize>,
}

impl Flights {
    pub fn new(hosts: usize, next_id: ProbeId) -> Self {
        Self {
            flights: BTreeMap::new(),
            by_host: vec![None; hosts],
            next_id,
            bursts: 0,
            limits: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub fn of(&self, host: HostId) -> Option<ProbeId> {
        self.by_host[host.index()]
    }

    pub fn hosts_are_free(&self, job: Job) -> bool {
        job.pair.hosts().iter().all(|&host| self.of(host).is_none())
    }

    /// Neither the job nor any flight would have more company than it accepts.
    pub fn has_room_for(&self, job: Job) -> bool {
        let suits_job = self.bursts <= usize::from(job.purpose.company());
        let suits_others = || self.limits.values().all(|&bursts| self.bursts < bursts);
        suits_job && (job.metric == Metric::Latency || suits_others())
    }

    pub fn start(&mut self, job: Job, allowance: Option<Bytes>, now: Moment) -> ProbeId {
        let id = self.next_id;
        self.next_id.0 += 1;
        let flight = Flight {
            job,
            started: now,
            allowance,
            held: None,
            company: self.company(),
        };
        self.flights.insert(id, flight);
        for host in job.pair.hosts() {
            self.by_host[host.index()] = Some(id);
        }
        let own = usize::from(job.metric == Metric::Bandwidth);
        self.bursts += own;
        if job.purpose.company() < u16::MAX {
            self.limits
                .insert(id, usize::from(job.purpose.company()) + own);
        }
        id
    }

    pub fn get_mut(&mut self, id: ProbeId) -> Option<&mut Flight> {
        self.flights.get_mut(&id)
    }

    pub fn land(&mut self, id: ProbeId) -> Option<Flight> {
        let mut flight = self.flights.remove(&id)?;
        for host in flight.job.pair.hosts() {
            self.by_host[host.index()] = None;
        }
        self.bursts -= usize::from(flight.job.metric == Metric::Bandwidth);
        self.limits.remove(&id);
        flight.company = flight.company.max(self.company());
        Some(flight)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ProbeId, &Flight)> {
        self.flights.iter().map(|(id, flight)| (*id, flight))
    }

    fn company(&self) -> u16 {
        u16::try_from(self.bursts).unwrap_or(u16::MAX)
    }
}
