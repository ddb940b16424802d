//! How good a pair's reading is. The screen and the reports only draw what is decided here.

mod fabric;
mod faults;
mod grader;
mod measure;
mod rules;

use strum::{Display, IntoStaticStr, VariantArray};

pub use self::fabric::{GradedFabric, Health, SwitchLink};
pub use self::grader::{Columns, Grader, WorstCell};
pub use self::measure::{Measure, Scale};
pub use self::rules::{of_pair, stale_after};
use super::{Cluster, Gap, Pair, RailId};
use crate::wire::probe::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grade {
    Figure(Severity),
    State(State),
}

impl Grade {
    pub fn is_fault(self) -> bool {
        match self {
            Self::Figure(severity) => !severity.is_normal(),
            Self::State(state) => state.is_fault(),
        }
    }

    pub fn symbol(self) -> char {
        match self {
            Self::Figure(severity) => severity.level().symbol(),
            Self::State(state) => state.symbol(),
        }
    }

    #[inline]
    pub fn is_worse_than(self, other: Self) -> bool {
        match (self, other) {
            (Self::Figure(own), Self::Figure(other)) => own > other,
            (Self::State(own), Self::State(other)) => own > other,
            (Self::State(state), Self::Figure(severity)) => state.outranks(severity),
            (Self::Figure(severity), Self::State(state)) => !state.outranks(severity),
        }
    }
}

/// A figure's place on its [`Scale`]: 0 as expected, 1 at the limit of normal, 2 at the worst.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Severity(pub f32);

impl Severity {
    pub const EXPECTED: Self = Self(0.0);
    pub const LIMIT: Self = Self(1.0);
    pub const WORST: Self = Self(2.0);

    #[inline]
    pub fn is_normal(self) -> bool {
        self <= Self::LIMIT
    }

    pub fn level(self) -> Level {
        let mut levels = Level::VARIANTS.iter().rev();
        *levels
            .find(|level| self > level.lower_bound())
            .unwrap_or(&Level::Normal)
    }
}

/// A severity in four steps, for maps that have few colours or none.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Normal,
    Poor,
    Bad,
    Worst,
}

impl Level {
    pub fn symbol(self) -> char {
        match self {
            Self::Normal => '░',
            Self::Poor => '▒',
            Self::Bad => '▓',
            Self::Worst => '█',
        }
    }

    pub fn lower_bound(self) -> Severity {
        Severity(match self {
            Self::Normal => f32::NEG_INFINITY,
            Self::Poor => 1.0,
            Self::Bad => 4.0 / 3.0,
            Self::Worst => 5.0 / 3.0,
        })
    }
}

/// What a cell shows in place of a figure. In a block, a later state hides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray)]
pub enum State {
    #[strum(to_string = "same host")]
    SameHost,
    #[strum(to_string = "not measured")]
    NotMeasured,
    #[strum(to_string = "not connected")]
    NotConnected,
    #[strum(to_string = "stale")]
    Stale,
    #[strum(to_string = "busy")]
    Busy,
    #[strum(to_string = "CPU-bound")]
    CpuBound,
    #[strum(to_string = "slow under load")]
    SlowUnderLoad,
    #[strum(to_string = "affected")]
    Affected,
    #[strum(to_string = "port fault")]
    PortFault,
    #[strum(to_string = "link missing")]
    LinkMissing,
    #[strum(to_string = "link down")]
    LinkDown,
    #[strum(to_string = "host down")]
    HostDown,
    #[strum(to_string = "packet loss")]
    Loss,
    #[strum(to_string = "MTU mismatch")]
    Mtu,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "no route")]
    NoRoute,
    #[strum(to_string = "blocked")]
    Blocked,
}

impl State {
    /// Why a pair lacks one of its figures.
    pub fn of_missing(cluster: &Cluster, rail: RailId, pair: Pair) -> Option<Self> {
        let matrix = &cluster[rail].matrix;
        Some(Self::of_gap(
            cluster,
            rail,
            pair,
            matrix.gap_of(matrix.get(pair)?)?,
        ))
    }

    fn of_gap(cluster: &Cluster, rail: RailId, pair: Pair, gap: &Gap) -> Self {
        match gap {
            Gap::Busy => Self::Busy,
            Gap::NoCable if cluster.down_port(rail, pair).is_some() => Self::LinkDown,
            Gap::NoCable => Self::NotConnected,
            Gap::Probe(Failure::OverLimit) => Self::NotMeasured,
            Gap::Probe(Failure::NoRoute) => Self::NoRoute,
            Gap::Probe(Failure::Blocked(_)) => Self::Blocked,
            Gap::Probe(Failure::Error(_)) => Self::Failed,
        }
    }

    pub fn is_fault(self) -> bool {
        self >= Self::Affected
    }

    /// The cell's figure, if it has one, no longer says how the pair is.
    pub fn is_outdated(self) -> bool {
        use State::*;
        matches!(self, Stale | Affected | LinkMissing | LinkDown | HostDown)
    }

    /// A fault of a whole host or port crosses a large map, so it must not hide the bad figures there.
    fn outranks(self, figure: Severity) -> bool {
        self > Self::HostDown || (self.is_fault() && figure.is_normal())
    }

    pub fn symbol(self) -> char {
        match self {
            Self::SameHost => '╲',
            Self::NotMeasured => '·',
            Self::NotConnected => '-',
            Self::Stale => '~',
            Self::Busy => 'b',
            Self::CpuBound => 'c',
            Self::SlowUnderLoad => 'u',
            Self::Affected => '≈',
            Self::PortFault => 'P',
            Self::LinkMissing => 'N',
            Self::LinkDown => 'D',
            Self::HostDown => 'H',
            Self::Loss => 'L',
            Self::Mtu => 'M',
            Self::Failed => '!',
            Self::NoRoute => 'R',
            Self::Blocked => '×',
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::SameHost => "the sender is the receiver",
            Self::NotMeasured => "there is no figure yet",
            Self::NotConnected => "no cable joins the two hosts",
            Self::Stale => "the figure is overdue, or from before a finding cleared",
            Self::Busy => "no burst was sent, since a host runs a job",
            Self::CpuBound => "the CPU was the limit, not the network",
            Self::SlowUnderLoad => "slow while other bursts or a job ran; not counted as a fault",
            Self::Affected => "a finding covers it, and it has no new figure that shows the fault",
            Self::PortFault => "a port is degraded, flaps or counts errors",
            Self::LinkMissing => "a host has no port or no address on the rail",
            Self::LinkDown => "a port has no link",
            Self::HostDown => "a host is unreachable",
            Self::Loss => "packets are lost on the way",
            Self::Mtu => "the path MTU or a port's MTU differs",
            Self::Failed => "the probe could not run",
            Self::NoRoute => "the sender has no route to the receiver",
            Self::Blocked => "the probe got no answer",
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::text::ascii;

    #[test]
    fn no_two_grades_share_a_symbol_even_in_ascii() {
        let states = State::VARIANTS.iter().map(|state| state.symbol());
        let levels = Level::VARIANTS.iter().map(|level| level.symbol());
        assert!(states.chain(levels).map(ascii).all_unique());
    }

    #[test]
    fn a_down_host_hides_normal_figures_and_no_bad_ones() {
        let rising = [
            Grade::State(State::Busy),
            Grade::Figure(Severity::LIMIT),
            Grade::State(State::HostDown),
            Grade::Figure(Severity::WORST),
            Grade::State(State::Blocked),
        ];
        for (lower, higher) in rising.into_iter().tuple_windows() {
            assert!(higher.is_worse_than(lower) && !lower.is_worse_than(higher));
        }
    }

    #[test]
    fn the_manual_lists_every_state() {
        let manual = include_str!("../../../docs/screen.md");
        for state in State::VARIANTS {
            let entry = format!("`{}` {state}", state.symbol());
            assert!(manual.contains(&entry), "{entry}");
        }
    }
}
