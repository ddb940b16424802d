//! One rail as the diagnosis sees it, and what its readings mean for one symptom.

use std::collections::HashMap;
use std::time::Duration;

use super::cause::Cause;
use super::flows::{FlowFault, Paths};
use super::norms::Norms;
use super::scope::{Group, Scope};
use super::symptom::{Symptom, SymptomReading, Weight};
use crate::model::{Cluster, Gap, HostId, Kind, Matrix, Pair, RailId};
use crate::units::Moment;

/// The faults that hosts' ports have reported themselves, by host.
pub type PortFaults = HashMap<HostId, Vec<Kind>>;

#[derive(Clone, Copy)]
pub struct RailView<'a> {
    pub cluster: &'a Cluster,
    pub id: RailId,
    pub norms: &'a Norms,
    /// A symptom can be explained only by those before it. Its index is its id.
    pub symptoms: &'static [&'static dyn Symptom],
    pub port_faults: &'a PortFaults,
    pub paths: &'a Paths,
    /// In the order of their symptoms.
    pub flow_faults: &'a [FlowFault],
    /// In a monitoring run faults must persist to be named, and are rechecked until they clear.
    pub is_monitoring: bool,
    pub now: Moment,
}

impl<'a> RailView<'a> {
    pub fn matrix(&self) -> &'a Matrix {
        &self.cluster[self.id].matrix
    }

    /// The hosts that are on the rail and have been up.
    pub fn members(&self) -> impl Iterator<Item = HostId> + Clone + use<'a> {
        self.cluster[self.id].layout.hosts()
    }

    /// The symptoms that may account for this one, and so are looked into first.
    pub fn preceding(&self, symptom_id: usize) -> impl Iterator<Item = usize> + use<> {
        let symptoms = self.symptoms;
        (0..symptom_id).filter(move |&earlier| symptoms[symptom_id].yields_to(symptoms[earlier]))
    }

    /// Whether the host's readings are due to the network, and not to a lost agent or a port that is down.
    fn is_present(&self, host: HostId) -> bool {
        /// Probes fail for a moment after a link returns.
        const RECOVERY: Duration = Duration::from_secs(3);
        let known = &self.cluster[host];
        let member = &self.cluster[self.id].layout.members[host.index()];
        let mut ports = member
            .attachments
            .iter()
            .filter_map(|attachment| known.port(&attachment.port));
        let has_link = ports.any(|port| {
            let recovered = port
                .outages
                .last_flap
                .is_none_or(|flap| self.now.since(flap) > RECOVERY);
            port.facts.link.up && recovered
        });
        known.is_up() && member.unfit.is_none() && has_link
    }
}

/// A rail's readings for one symptom, given the causes that are confirmed already.
#[derive(Clone, Copy)]
pub struct SymptomView<'a> {
    pub rail: RailView<'a>,
    pub symptom_id: usize,
    pub causes: &'a [Cause],
}

impl<'a> SymptomView<'a> {
    pub fn new(rail: RailView<'a>, symptom_id: usize, causes: &'a [Cause]) -> Self {
        Self {
            rail,
            symptom_id,
            causes,
        }
    }

    pub fn of_loss(rail: RailView<'a>, causes: &'a [Cause]) -> Self {
        let mut kinds = rail.symptoms.iter().map(|symptom| symptom.kind());
        let symptom_id = kinds.position(|kind| kind == Kind::Loss);
        Self {
            rail,
            symptom_id: symptom_id.expect("loss is one of the symptoms"),
            causes,
        }
    }

    pub fn symptom(&self) -> &'static dyn Symptom {
        self.rail.symptoms[self.symptom_id]
    }

    pub fn is_worse(&self, cost: f64, than: f64) -> bool {
        self.symptom().is_worse(&self.rail, cost, than)
    }

    pub fn covers(&self, scope: &Scope, pair: Pair) -> bool {
        scope.covers(pair, self.symptom().class(&self.rail, pair))
    }

    /// The latest reading, unless a host is down or busy, or another kind of fault explains it.
    pub fn reading(&self, pair: Pair) -> Option<SymptomReading> {
        self.raw_reading(pair).filter(|_| !self.is_unusable(pair))
    }

    /// The latest reading, if it is bad and nothing that is known explains that.
    pub fn bad_reading(&self, pair: Pair) -> Option<SymptomReading> {
        let reading = self
            .raw_reading(pair)
            .filter(|reading| reading.weight != Weight::Bound)?;
        // Nearly all readings end here, before anything costly.
        let normal = self.symptom().normal(&self.rail, pair)?;
        let is_bad = self.is_worse(reading.cost, normal)
            && self.is_worse(reading.cost, self.expected(pair)?)
            && self.stands_out_from_load(pair, reading.cost);
        (is_bad && !self.is_unusable(pair)).then_some(reading)
    }

    /// The latest reading, if it is too good for a fault of this level to be on the pair's path.
    pub fn good_reading(&self, pair: Pair, level: f64) -> Option<SymptomReading> {
        let reading = self
            .raw_reading(pair)
            .filter(|reading| reading.weight != Weight::Hint)?;
        let is_good = self.is_worse(level, reading.cost) && self.stands_out_from_load(pair, level);
        (is_good && !self.is_unusable(pair)).then_some(reading)
    }

    /// A probe of the pair would show whether a fault of this level is on its path.
    pub fn would_show(&self, pair: Pair, level: f64) -> bool {
        pair.from != pair.to
            && self.rail.cluster[self.rail.id].layout.ends(pair).is_some()
            && self
                .expected(pair)
                .is_some_and(|expected| self.is_worse(level, expected))
            && self.stands_out_from_load(pair, level)
            && !self.is_unusable(pair)
            && !self.has_failed(pair)
    }

    /// The groups that were inferred from the readings, and confirmed to have this symptom.
    pub fn known_groups(&self) -> impl Iterator<Item = (&Cause, &Group)> {
        self.causes.iter().filter_map(|cause| match &cause.scope {
            Scope::Group(group, _)
                if cause.symptom_id == self.symptom_id && cause.scope.is_inferred() =>
            {
                Some((cause, &**group))
            }
            _ => None,
        })
    }

    /// The cost that the confirmed causes add up to.
    pub fn expected(&self, pair: Pair) -> Option<f64> {
        let symptom = self.symptom();
        let own = self
            .causes
            .iter()
            .filter(|cause| cause.symptom_id == self.symptom_id);
        let levels = own
            .filter(|cause| self.covers(&cause.scope, pair))
            .map(|cause| cause.level);
        // A flow takes one path, so only the worst of those faults counts.
        let of_flows = (self.flow_faults(pair))
            .filter(|fault| fault.cause.symptom_id == self.symptom_id)
            .filter_map(|fault| Some(fault.worst_cost(symptom.of_flows()?)));
        let levels = levels.chain(of_flows.reduce(f64::max));
        Some(
            levels.fold(symptom.normal(&self.rail, pair)?, |sum, level| {
                symptom.combine(sum, level)
            }),
        )
    }

    /// Another kind of fault on the pair's path accounts for this symptom.
    pub fn is_explained(&self, pair: Pair) -> bool {
        let explains = |kind: &Kind| self.symptom().explained_by().contains(kind);
        let has_port_fault = pair.hosts().iter().any(|host| {
            self.rail
                .port_faults
                .get(host)
                .is_some_and(|kinds| kinds.iter().any(explains))
        });
        let is_earlier = |cause: &Cause| {
            cause.symptom_id < self.symptom_id && cause.kind.as_ref().is_some_and(explains)
        };
        has_port_fault
            || self.flow_faults(pair).any(|fault| is_earlier(&fault.cause))
            || self.causes.iter().any(|cause| {
                let Some(kind) = cause
                    .kind
                    .filter(|kind| cause.symptom_id < self.symptom_id && explains(kind))
                else {
                    return false;
                };
                let theirs = Self {
                    symptom_id: cause.symptom_id,
                    ..*self
                };
                // Loss and delay also hold back the acknowledgements of the other direction.
                let is_two_way = matches!(kind, Kind::Loss | Kind::Latency);
                theirs.covers(&cause.scope, pair)
                    || (is_two_way && theirs.covers(&cause.scope, pair.reversed()))
            })
    }

    /// The faults that some of the pair's flows may meet.
    fn flow_faults(&self, pair: Pair) -> impl Iterator<Item = &FlowFault> {
        let faults = self.rail.flow_faults.iter();
        faults.filter(move |fault| fault.covers(pair))
    }

    fn stands_out_from_load(&self, pair: Pair, cost: f64) -> bool {
        let of_load = self.symptom().cost_of_load(&self.rail, pair);
        of_load.is_none_or(|of_load| self.is_worse(cost, of_load))
    }

    /// The pair's last probe gave no figure.
    fn has_failed(&self, pair: Pair) -> bool {
        let gap = self
            .rail
            .matrix()
            .get(pair)
            .and_then(|cell| cell.missing(self.symptom().metric()));
        // A burst that was skipped for a job can be sent once the hosts are idle.
        gap.is_some_and(|gap| *self.rail.matrix().gap(gap) != Gap::Busy)
            && self.raw_reading(pair).is_none()
    }

    fn is_unusable(&self, pair: Pair) -> bool {
        let is_off = |&host: &HostId| {
            let is_loaded =
                self.symptom().comes_with_load() && self.rail.cluster[host].busy.is_some();
            is_loaded || !self.rail.is_present(host)
        };
        pair.hosts().iter().any(is_off) || self.is_explained(pair)
    }

    fn raw_reading(&self, pair: Pair) -> Option<SymptomReading> {
        self.symptom()
            .read(&self.rail, pair, self.rail.matrix().get(pair)?)
    }
}
