//! The interface of a symptom: how it reads in a cell, and what is reported of it.

use super::fault::LocatedFault;
use super::norms::Norms;
use super::readings::RailView;
use crate::diagnose::draft::DraftFinding;
use crate::model::{Cell, Finding, Kind, Metric, Note, Pair};
use crate::plan::Purpose;
use crate::units::{BitsPerSec, Moment};
use crate::wire::probe::{Measurement, Outcome, Train};

/// One way in which a pair can be bad. Its readings are costs: higher is worse.
pub trait Symptom: Sync {
    /// The kind of finding that it leads to, or one of them.
    fn kind(&self) -> Kind;

    /// The probe that shows the symptom.
    fn metric(&self) -> Metric;

    /// The cheapest probe that confirms the symptom, with no other probe running.
    fn retest(&self) -> Purpose {
        Purpose::Retest
    }

    fn read(&self, rail: &RailView<'_>, pair: Pair, cell: &Cell) -> Option<SymptomReading>;

    /// The cost of a healthy pair like this one, if that is known.
    fn normal(&self, _rail: &RailView<'_>, _pair: Pair) -> Option<f64> {
        Some(0.0)
    }

    /// What other pairs read has changed the limit, so that old readings must be judged again.
    fn has_new_limit(&self, _earlier: &Norms, _now: &Norms) -> bool {
        false
    }

    /// Worse by enough to be worth reporting.
    fn is_worse(&self, rail: &RailView<'_>, cost: f64, than: f64) -> bool;

    /// The cost of a pair that has two faults on its path.
    fn combine(&self, one: f64, other: f64) -> f64 {
        one.max(other)
    }

    /// Pairs of different classes have different norms.
    fn class(&self, _rail: &RailView<'_>, _pair: Pair) -> Option<BitsPerSec> {
        None
    }

    /// Faults that bring this symptom with them, which is then no finding of its own.
    fn explained_by(&self) -> &'static [Kind];

    fn yields_to(&self, other: &dyn Symptom) -> bool {
        self.explained_by().contains(&other.kind())
    }

    /// Someone's job on a host brings this symptom too, to any degree, so busy hosts are not judged.
    fn comes_with_load(&self) -> bool {
        true
    }

    /// Where the symptom is judged on busy hosts too: the cost that their jobs may bring on this
    /// pair. Nothing can be told there of a fault that is no worse.
    fn cost_of_load(&self, _rail: &RailView<'_>, _pair: Pair) -> Option<f64> {
        None
    }

    fn conclude(&self, fault: &LocatedFault<'_>) -> Conclusion;

    /// The same symptom, if a single flow can show it.
    fn of_flows(&'static self) -> Option<&'static dyn FlowSymptom> {
        None
    }
}

/// A symptom that one of a pair's paths can have, and the others not.
pub trait FlowSymptom: Symptom {
    /// What a probe says of its own flow. Unless overridden, what a cell would after its train.
    fn read_flow(
        &self,
        rail: &RailView<'_>,
        pair: Pair,
        outcome: &Outcome,
        concurrent_bursts: u16,
    ) -> Option<SymptomReading> {
        let Ok(Measurement::Train(train)) = &outcome.result else {
            return None;
        };
        // A train's TCP segments are another flow.
        let udp = Train {
            tcp_delivery: None,
            ..train.clone()
        };
        self.read(
            rail,
            pair,
            &Cell::of_train(&udp, concurrent_bursts, rail.now)?,
        )
    }

    /// The cheapest probe that confirms the symptom on one flow, with no other burst running.
    fn flow_retest(&self) -> Purpose {
        Purpose::LimitedLoad {
            concurrent_bursts: 0,
        }
    }

    /// A fault on the way back shows too, and a trace gives only the way there.
    fn is_round_trip(&self) -> bool {
        false
    }

    /// `runs at 19 Mb/s, 80% below the expected 96 Mb/s`: what a cable, a switch or a flow does.
    fn describe(&self, cost: f64, expected: Option<f64>) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SymptomReading {
    pub cost: f64,
    pub at: Moment,
    /// The bandwidth probes that ran beside it.
    pub concurrent_bursts: u16,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Full,
    /// Can raise a suspicion but not clear one: a train too short to show a small loss.
    Hint,
    /// Can clear a suspicion but not raise one: a burst that is only a lower bound.
    Bound,
}

pub enum Conclusion {
    Fault(Box<DraftFinding>),
    /// A matter of the network's design, with nothing to repair.
    Note(Note),
}

impl Conclusion {
    pub fn into_finding(self) -> Option<Finding> {
        match self {
            Self::Fault(draft) => Some(draft.finding),
            Self::Note(_) => None,
        }
    }
}
