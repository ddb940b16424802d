//! The figures that a map can show, and the scale of each.

use strum::{Display, VariantArray};

use super::Severity;
use crate::model::expect::{self, LinkSpeed};
use crate::model::{Cell, Cluster, Matrix, Metric, Pair, Rail, RailId, Transport};
use crate::units::{BitsPerSec, Nanos, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Measure {
    #[strum(to_string = "Latency p50")]
    P50,
    #[strum(to_string = "Latency p99")]
    P99,
    /// From p50 to p99.
    Variability,
    Loss,
    #[strum(to_string = "Bandwidth")]
    Rate,
    /// The rate, over that of the reverse direction.
    Asymmetry,
    /// The rate, over the baseline's.
    #[strum(to_string = "Bandwidth change")]
    RateChange,
    /// The p50, over the baseline's.
    #[strum(to_string = "Latency change")]
    LatencyChange,
    /// The p50 during `--load`.
    #[strum(to_string = "Latency under load")]
    LoadedP50,
    /// The rate of a transfer of `--load`.
    #[strum(to_string = "Bandwidth under load")]
    LoadedRate,
}

impl Measure {
    /// What a map shows unless the user has chosen otherwise.
    pub fn default_for(metric: Metric) -> Self {
        match metric {
            Metric::Latency => Self::P50,
            Metric::Bandwidth => Self::Rate,
        }
    }

    pub fn under_load(metric: Metric) -> Self {
        match metric {
            Metric::Latency => Self::LoadedP50,
            Metric::Bandwidth => Self::LoadedRate,
        }
    }

    #[inline]
    pub fn is_under_load(self) -> bool {
        matches!(self, Self::LoadedP50 | Self::LoadedRate)
    }

    /// The figure is in bits per second.
    pub fn is_rate(self) -> bool {
        matches!(self, Self::Rate | Self::LoadedRate)
    }

    /// The cells that the figures come from. A seek in a replay may have removed the rail.
    pub fn matrix(self, cluster: &Cluster, rail: RailId) -> Option<&Matrix> {
        match self.is_under_load() {
            true => cluster.full_load()?.matrix(rail),
            false => Some(&cluster.rails.get(rail.index())?.matrix),
        }
    }

    /// The pair's latest figure.
    pub fn read(self, cluster: &Cluster, rail: RailId, pair: Pair) -> Option<f64> {
        let cell = self.matrix(cluster, rail)?.get(pair)?;
        self.figure(cluster, &cluster[rail], pair, cell)
    }

    #[inline]
    pub fn metric(self) -> Metric {
        match self {
            Self::Rate | Self::Asymmetry | Self::RateChange | Self::LoadedRate => Metric::Bandwidth,
            _ => Metric::Latency,
        }
    }

    pub fn needs_baseline(self) -> bool {
        matches!(self, Self::RateChange | Self::LatencyChange)
    }

    /// In nanoseconds, in bits per second, or as a ratio.
    #[inline]
    pub fn figure(self, cluster: &Cluster, rail: &Rail, pair: Pair, cell: &Cell) -> Option<f64> {
        let latency = cell.latency.measured();
        let rate = |cell: &Cell| Some(cell.bandwidth.measured()?.rate().0 as f64);
        let before = || cluster.settings.baseline.as_ref()?.get(&rail.layout, pair);
        Some(match self {
            Self::P50 | Self::LoadedP50 => latency?.p50().0 as f64,
            Self::P99 => latency?.p99().0 as f64,
            Self::Variability => (latency?.p99().0 - latency?.p50().0) as f64,
            Self::Loss => latency?.loss()?.0,
            Self::Rate | Self::LoadedRate => rate(cell)?,
            Self::Asymmetry => rate(cell)? / rate(rail.matrix.get(pair.reversed())?)?,
            Self::RateChange => rate(cell)? / before()?.rate?.0.max(1) as f64,
            Self::LatencyChange => latency?.p50().0 as f64 / before()?.p50?.0.max(1) as f64,
        })
    }

    pub fn format(self, figure: f64) -> String {
        match self {
            Self::P50 | Self::P99 | Self::Variability | Self::LoadedP50 => {
                Nanos(figure as u64).to_string()
            }
            Self::Loss => Share(figure).to_string(),
            Self::Rate | Self::LoadedRate => BitsPerSec(figure as u64).to_string(),
            _ if figure >= 2.0 => format!("×{figure:.0}"),
            _ => match ((figure - 1.0) * 100.0).round() as i32 {
                0 => "0%".to_owned(),
                percent => format!("{percent:+}%"),
            },
        }
    }
}

/// What a healthy pair would read, as far as that is known.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub round_trip: Option<Nanos>,
    pub rate: Option<BitsPerSec>,
}

impl Expected {
    pub fn new(rail: &Rail, speed: LinkSpeed) -> Self {
        let typical = rail.typical.rate(speed.line_rate);
        Self {
            round_trip: rail.typical.round_trip,
            rate: typical.map(|typical| speed.expected_rate(typical, rail.layout.transport)),
        }
    }
}

/// Three figures of a measure. They depend on what is expected and never on what was read, so that
/// a change of colour is a change in the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub expected: f64,
    /// The worst figure that is still normal.
    limit: f64,
    pub worst: f64,
}

impl Scale {
    /// For pairs of this `speed`. `None` until the rail's typical figures are known.
    pub fn of(cluster: &Cluster, rail: RailId, measure: Measure, speed: LinkSpeed) -> Option<Self> {
        let rail = &cluster[rail];
        let (transport, tolerance) = (rail.layout.transport, cluster.settings.pair_tolerance());
        Self::new(measure, Expected::new(rail, speed), transport, tolerance)
    }

    pub(super) fn new(
        measure: Measure,
        expected: Expected,
        transport: Transport,
        tolerance: Share,
    ) -> Option<Self> {
        let round_trip = expected.round_trip.map(|time| time.0.max(1) as f64);
        let longest = round_trip.map(|time| expect::longest_round_trip(time, transport));
        let of_time = |expected, limit| [expected, limit, limit * 10.0];
        // No finding rests on the tail of the round trips, so its limit is generous.
        let of_tail = |expected: f64, longest: f64| of_time(expected, longest.max(expected * 10.0));
        let of_rate = |expected: f64| {
            let limit = expect::lowest_rate(expected, tolerance);
            [expected, limit, (expected / 4.0).min(limit / 2.0)]
        };
        let [expected, limit, worst] = match measure {
            Measure::P50 | Measure::LoadedP50 => of_time(round_trip?, longest?),
            Measure::LatencyChange => of_time(1.0, longest? / round_trip?),
            Measure::P99 => of_tail(2.0 * round_trip?, longest?),
            Measure::Variability => of_tail(round_trip?, longest?),
            Measure::Loss => [0.0, expect::LEAST_LOSS.0, 0.05],
            Measure::Rate | Measure::LoadedRate => of_rate(expected.rate?.0.max(1) as f64),
            Measure::Asymmetry | Measure::RateChange => of_rate(1.0),
        };
        Some(Self {
            expected,
            limit,
            worst,
        })
    }

    /// Linear up to the limit, and logarithmic beyond it.
    #[inline]
    pub fn severity(self, figure: f64) -> Severity {
        let linear = Severity(((figure - self.expected) / (self.limit - self.expected)) as f32);
        if linear.is_normal() {
            return linear;
        }
        let beyond = (figure / self.limit).log(self.worst / self.limit) as f32;
        Severity(Severity::LIMIT.0.next_up() + beyond.max(0.0))
    }

    /// The severity of a figure that no finding confirms: a rate within scatter counts as normal.
    pub fn unconfirmed_severity(self, figure: f64) -> Severity {
        let severity = self.severity(figure);
        let is_scatter = self.limit < self.expected
            && figure >= expect::lowest_rate(self.expected, expect::RATE_SCATTER);
        if is_scatter && !severity.is_normal() {
            Severity::LIMIT
        } else {
            severity
        }
    }

    /// The figure that has a `severity` at or beyond the limit.
    pub fn figure_at(self, severity: Severity) -> f64 {
        let beyond = f64::from(severity.0 - Severity::LIMIT.0);
        self.limit * (self.worst / self.limit).powf(beyond)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::grade::Level::{self, Bad, Normal, Poor, Worst};

    fn scale(measure: Measure, tolerance: f64) -> Scale {
        let expected = Expected {
            round_trip: Some(Nanos::from_micros(20)),
            rate: Some(BitsPerSec(200)),
        };
        Scale::new(measure, expected, Transport::Tcp, Share(tolerance)).unwrap()
    }

    fn levels<const N: usize>(measure: Measure, figures: [f64; N]) -> [Level; N] {
        figures.map(|figure| scale(measure, 0.15).severity(figure).level())
    }

    #[test]
    fn each_measure_is_normal_up_to_the_threshold_of_its_finding() {
        assert_eq!(
            levels(Measure::Rate, [400.0, 171.0, 169.0, 100.0, 50.0]),
            [Normal, Normal, Poor, Bad, Worst]
        );
        assert_eq!(
            levels(Measure::P50, [229e3, 231e3, 4e6]),
            [Normal, Poor, Worst]
        );
        assert_eq!(
            levels(Measure::Loss, [0.0, 0.001, 0.002, 0.05]),
            [Normal, Normal, Poor, Worst]
        );
    }

    #[test]
    fn under_a_tight_tolerance_a_small_shortfall_needs_a_finding() {
        let scale = scale(Measure::Rate, 0.02);
        assert!(!scale.severity(190.0).is_normal());
        assert!(scale.unconfirmed_severity(190.0).is_normal());
        assert!(!scale.unconfirmed_severity(170.0).is_normal());
    }
}
