//! The probes that are under way. A host takes part in one at a time.

use std::collections::BTreeMap;

use super::job::Job;
use crate::model::{HostId, Metric};
use crate::units::{Bytes, Moment};
use crate::wire::probe::{Outcome, ProbeId};

#[derive(Debug)]
pub struct Flight {
    pub id: ProbeId,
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
    flights: Vec<Flight>,
    /// Where in `flights` each host's is.
    places: Vec<Option<u32>>,
    pub next_id: ProbeId,
    bursts: usize,
    /// The company that each of the choosy flights accepts.
    limits: BTreeMap<ProbeId, usize>,
}

impl Flights {
    pub fn new(hosts: usize) -> Self {
        Self {
            flights: Vec::new(),
            places: vec![None; hosts],
            next_id: ProbeId(0),
            bursts: 0,
            limits: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub fn is_free(&self, host: HostId) -> bool {
        self.places[host.index()].is_none()
    }

    pub fn hosts_are_free(&self, job: Job) -> bool {
        job.pair.hosts().iter().all(|&host| self.is_free(host))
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
            id,
            job,
            started: now,
            allowance,
            held: None,
            company: self.company(),
        };
        self.note_place(job, Some(self.flights.len() as u32));
        self.flights.push(flight);
        let own = usize::from(job.metric == Metric::Bandwidth);
        self.bursts += own;
        if job.purpose.company() < u16::MAX {
            self.limits
                .insert(id, usize::from(job.purpose.company()) + own);
        }
        id
    }

    /// The one that the host takes part in.
    pub fn of(&mut self, host: HostId) -> Option<&mut Flight> {
        Some(&mut self.flights[self.places[host.index()]? as usize])
    }

    /// Ends the one that the host takes part in.
    pub fn land(&mut self, host: HostId) -> Option<Flight> {
        let place = self.places[host.index()]?;
        let mut flight = self.flights.swap_remove(place as usize);
        self.note_place(flight.job, None);
        if let Some(moved) = self.flights.get(place as usize) {
            self.note_place(moved.job, Some(place));
        }
        self.bursts -= usize::from(flight.job.metric == Metric::Bandwidth);
        self.limits.remove(&flight.id);
        flight.company = flight.company.max(self.company());
        Some(flight)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Flight> {
        self.flights.iter()
    }

    fn note_place(&mut self, job: Job, place: Option<u32>) {
        for host in job.pair.hosts() {
            self.places[host.index()] = place;
        }
    }

    fn company(&self) -> u16 {
        u16::try_from(self.bursts).unwrap_or(u16::MAX)
    }
}
