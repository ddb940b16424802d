//! What a heatmap can show, and how a figure becomes a place on the scale.

use crate::model::{Cell, Cluster, Metric, Pair, Rail};
use crate::tui::theme::Heat;
use crate::units::{BitsPerSec, Nanos, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    P50,
    P99,
    /// From p50 to p99.
    Variability,
    Loss,
    Rate,
    /// The rate, over that of the way back.
    Asymmetry,
    /// Now, over the baseline.
    RateChange,
    LatencyChange,
}

/// The loss that counts as one unit of strain, since a healthy pair has none to compare with.
const UNIT_LOSS: f64 = 0.001;

impl Measure {
    pub const ALL: [Self; 8] = [
        Self::P50,
        Self::P99,
        Self::Variability,
        Self::Loss,
        Self::Rate,
        Self::Asymmetry,
        Self::RateChange,
        Self::LatencyChange,
    ];

    /// What a panel shows unless the user has chosen otherwise.
    pub fn plain(metric: Metric) -> Self {
        match metric {
            Metric::Latency => Self::P50,
            Metric::Bandwidth => Self::Rate,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::P50 => "Latency p50",
            Self::P99 => "Latency p99",
            Self::Variability => "Variability",
            Self::Loss => "Loss",
            Self::Rate => "Bandwidth",
            Self::Asymmetry => "Asymmetry",
            Self::RateChange => "Bandwidth change",
            Self::LatencyChange => "Latency change",
        }
    }

    pub fn metric(self) -> Metric {
        match self {
            Self::Rate | Self::Asymmetry | Self::RateChange => Metric::Bandwidth,
            _ => Metric::Latency,
        }
    }

    pub fn needs_baseline(self) -> bool {
        matches!(self, Self::RateChange | Self::LatencyChange)
    }

    /// Whether a figure takes a look-up beyond its own cell.
    pub fn is_costly(self) -> bool {
        self == Self::Asymmetry || self.needs_baseline()
    }

    /// In nanoseconds, in bits per second, or as a ratio.
    #[inline]
    pub fn figure(self, cluster: &Cluster, rail: &Rail, pair: Pair, cell: &Cell) -> Option<f64> {
        let latency = cell.latency.measured();
        let rate = |cell: &Cell| Some(cell.bandwidth.measured()?.rate().0 as f64);
        let before = || cluster.settings.baseline.as_ref()?.get(&rail.layout, pair);
        Some(match self {
            Self::P50 => latency?.p50().0 as f64,
            Self::P99 => latency?.p99().0 as f64,
            Self::Variability => (latency?.p99().0 - latency?.p50().0) as f64,
            Self::Loss => latency?.loss()?.0,
            Self::Rate => rate(cell)?,
            Self::Asymmetry => rate(cell)? / rate(rail.matrix.get(pair.reversed())?)?,
            Self::RateChange => rate(cell)? / before()?.rate?.0.max(1) as f64,
            Self::LatencyChange => latency?.p50().0 as f64 / before()?.p50?.0.max(1) as f64,
        })
    }

    /// The figure of a healthy pair, which is expected to reach `rate`.
    #[inline]
    pub fn anchor(self, rail: &Rail, rate: Option<BitsPerSec>) -> Option<f64> {
        let round_trip = || Some(rail.typical.round_trip?.0.max(1) as f64);
        match self {
            Self::P50 | Self::Variability => round_trip(),
            Self::P99 => Some(2.0 * round_trip()?),
            Self::Loss => Some(0.0),
            Self::Rate => Some(rate?.0 as f64),
            Self::Asymmetry | Self::RateChange | Self::LatencyChange => Some(1.0),
        }
    }

    /// How many times worse than its anchor a figure is.
    #[inline]
    pub fn strain(self, figure: f64, anchor: f64) -> f32 {
        (match (self, self.metric()) {
            (Self::Loss, _) => 1.0 + figure / UNIT_LOSS,
            (_, Metric::Latency) => figure / anchor,
            (_, Metric::Bandwidth) => anchor / figure,
        }) as f32
    }

    /// The figure that has this strain.
    pub fn strained(self, anchor: f64, strain: f32) -> f64 {
        match (self, self.metric()) {
            (Self::Loss, _) => f64::from(strain - 1.0) * UNIT_LOSS,
            (_, Metric::Latency) => anchor * f64::from(strain),
            (_, Metric::Bandwidth) => anchor / f64::from(strain),
        }
    }

    pub fn scale(self, tolerance: Share) -> Scale {
        let (edge, end) = match self {
            Self::P50 | Self::LatencyChange => (3.0, 20.0),
            Self::P99 | Self::Variability => (10.0, 100.0),
            Self::Loss => (6.0, 51.0),
            Self::Rate | Self::Asymmetry | Self::RateChange => {
                (1.0 / (1.0 - tolerance.0.clamp(0.01, 0.7) as f32), 4.0)
            }
        };
        Scale { edge, end }
    }

    pub fn show(self, figure: f64) -> String {
        match self {
            Self::P50 | Self::P99 | Self::Variability => Nanos(figure as u64).to_string(),
            Self::Loss => Share(figure).to_string(),
            Self::Rate => BitsPerSec(figure as u64).to_string(),
            _ if figure >= 2.0 => format!("×{figure:.0}"),
            _ => match ((figure - 1.0) * 100.0).round() as i32 {
                0 => "0%".to_owned(),
                percent => format!("{percent:+}%"),
            },
        }
    }

    /// For the inside of a cell: `191M`, `22µs`.
    pub fn show_within(self, figure: f64, width: usize) -> Option<String> {
        let short = self.show(figure).replace(' ', "").replace("b/s", "");
        let shorter = short
            .replace("µs", "µ")
            .replace("ms", "m")
            .replace("0.", ".");
        let mut forms = [short, shorter].into_iter();
        forms.find(|form| form.chars().count() <= width)
    }
}

/// A logarithmic scale of strain, fixed so that a change of colour is a change in the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    /// The most that is still healthy.
    pub edge: f32,
    pub end: f32,
}

impl Scale {
    pub fn heat(self, strain: f32) -> Heat {
        if strain > self.edge {
            return Heat::alarm((strain / self.edge).log(self.end / self.edge));
        }
        // The root spreads out the small differences between healthy pairs.
        let position = strain.log(self.edge);
        Heat::calm(position.abs().sqrt().copysign(position))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heat(measure: Measure, figure: f64, anchor: f64) -> Heat {
        measure
            .scale(Share(0.15))
            .heat(measure.strain(figure, anchor))
    }

    #[test]
    fn a_rate_is_calm_within_the_tolerance_and_loudest_at_a_quarter() {
        assert_eq!(heat(Measure::Rate, 200.0, 200.0), Heat::TYPICAL);
        assert!(heat(Measure::Rate, 400.0, 200.0).is_calm());
        assert!(heat(Measure::Rate, 171.0, 200.0).is_calm());
        assert!(!heat(Measure::Rate, 169.0, 200.0).is_calm());
        assert_eq!(heat(Measure::Rate, 50.0, 200.0), Heat::WORST);
    }

    #[test]
    fn no_loss_and_no_variability_are_calm() {
        assert_eq!(heat(Measure::Loss, 0.0, 0.0), Heat::TYPICAL);
        assert_eq!(heat(Measure::Loss, 0.05, 0.0), Heat::WORST);
        assert!(heat(Measure::Variability, 0.0, 21e3).is_calm());
    }

    #[test]
    fn figures_shorten_to_fit_a_cell() {
        let within = |measure: Measure, figure| measure.show_within(figure, 4).unwrap();
        assert_eq!(within(Measure::Rate, 191e6), "191M");
        assert_eq!(within(Measure::P50, 22e3), "22µs");
        assert_eq!(within(Measure::P50, 4.3e6), "4.3m");
        assert_eq!(within(Measure::Loss, 0.0025), ".25%");
        assert_eq!(within(Measure::Asymmetry, 0.25), "-75%");
    }
}
