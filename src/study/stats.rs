//! Means, 95% confidence intervals, and whether two figures differ by more than their noise.

use crate::units::Share;

/// Repeating stops once the 95% interval is within this share of the mean.
const PRECISION: f64 = 0.025;
/// A wider interval, as a share, could hide a difference that matters.
const WIDE_INTERVAL: f64 = 0.1;

/// One figure from each repeat.
#[derive(Clone, Debug, Default)]
pub struct Samples(Vec<f64>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// Half the width of the 95% interval. One repeat gives none.
    pub margin: Option<f64>,
}

/// How one figure compares with another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    /// By this share of the other.
    Lower(Share),
    Higher(Share),
    /// Within a narrow interval, or too small to matter.
    Negligible,
    /// Within a wide interval, or there were too few repeats for an interval.
    Undecided,
}

impl Samples {
    /// Leaves out what is unknown or came of dividing by zero.
    pub fn push(&mut self, value: impl Into<Option<f64>>) {
        self.0
            .extend(value.into().filter(|value| value.is_finite()));
    }

    pub fn mean(&self) -> Option<f64> {
        mean(&self.0)
    }

    /// The mean, with Student's interval.
    pub fn estimate(&self) -> Option<Estimate> {
        let (value, count) = (self.mean()?, self.0.len());
        let squares: f64 = self.0.iter().map(|sample| (sample - value).powi(2)).sum();
        let error = || (squares / (count * (count - 1)) as f64).sqrt();
        let margin = (count > 1).then(|| student(count - 1) * error());
        Some(Estimate { value, margin })
    }

    /// How the mean compares with another's.
    pub fn against(&self, other: &Self) -> Option<Difference> {
        Some(self.estimate()?.against(other.estimate()?))
    }

    /// How a `ratio`, of which these are repeats, compares with 1. The repeats' logarithms decide,
    /// so that one stalled repeat can't hide a clear effect.
    pub fn against_one(&self, ratio: f64) -> Difference {
        let logarithms: Self = self.0.iter().map(|ratio| ratio.ln()).collect();
        let Some(Estimate {
            value,
            margin: Some(margin),
        }) = logarithms.estimate()
        else {
            return Difference::Undecided;
        };
        let is_confirmed = value.abs() > margin && (value > 0.0) == (ratio > 1.0);
        Difference::new(ratio - 1.0, margin, is_confirmed)
    }

    /// Two repeats can agree by luck, so it takes three.
    pub fn is_precise(&self) -> bool {
        let spread = self.estimate().and_then(Estimate::relative_margin);
        self.0.len() >= 3 && spread.is_some_and(|spread| spread <= PRECISION)
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut samples = Self::default();
        values.into_iter().for_each(|value| samples.push(value));
        samples
    }
}

impl Estimate {
    pub fn relative_margin(self) -> Option<f64> {
        let relative = |margin| {
            if margin == 0.0 {
                0.0
            } else {
                margin / self.value.abs()
            }
        };
        self.margin.map(relative)
    }

    pub fn interval(self) -> Option<[f64; 2]> {
        let around = |margin| [self.value - margin, self.value + margin];
        self.margin.map(around)
    }

    pub fn against(self, other: Self) -> Difference {
        let Some((own, others)) = self.margin.zip(other.margin) else {
            return Difference::Undecided;
        };
        let (gap, margin) = (self.value - other.value, own.hypot(others));
        let scale = other.value.abs();
        Difference::new(gap / scale, margin / scale, gap.abs() > margin)
    }
}

impl Difference {
    /// From the gap and its margin, both as shares.
    fn new(gap: f64, margin: f64, is_confirmed: bool) -> Self {
        let share = Share(gap.abs());
        if !is_confirmed && margin > WIDE_INTERVAL {
            Self::Undecided
        } else if !is_confirmed || share.0 < PRECISION {
            Self::Negligible
        } else if gap < 0.0 {
            Self::Lower(share)
        } else {
            Self::Higher(share)
        }
    }

    pub fn is_measurable(self) -> bool {
        matches!(self, Self::Lower(_) | Self::Higher(_))
    }
}

/// The 97.5th percentile of Student's t.
fn student(freedom: usize) -> f64 {
    const FEW: [f64; 8] = [12.71, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306];
    let many = |n: f64| 1.96 + 2.37 / n + 3.2 / (n * n);
    FEW.get(freedom - 1)
        .copied()
        .unwrap_or(many(freedom as f64))
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// By rank, so that the 0.5 quantile is [`crate::units::median`].
pub fn quantile(values: &[f64], share: f64) -> Option<f64> {
    let rank = ((values.len() as f64 * share) as usize).min(values.len().checked_sub(1)?);
    Some(
        *values
            .to_vec()
            .select_nth_unstable_by(rank, f64::total_cmp)
            .1,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(values: &[f64]) -> Estimate {
        Samples(values.to_vec()).estimate().unwrap()
    }

    #[test]
    fn the_interval_is_students() {
        assert_eq!(estimate(&[5.0]).margin, None);
        let margin = estimate(&[9.0, 10.0, 11.0]).margin.unwrap();
        assert!((margin - 4.303 / 3_f64.sqrt()).abs() < 1e-9);
        for (freedom, t) in [(9, 2.262), (20, 2.086), (120, 1.980)] {
            assert!((student(freedom) - t).abs() < 0.002);
        }
    }

    #[test]
    fn precision_takes_three_repeats_that_agree() {
        assert!(!Samples(vec![100.0, 100.0]).is_precise());
        assert!(Samples(vec![100.0, 100.5, 99.5]).is_precise());
        assert!(!Samples(vec![100.0, 102.0, 98.0]).is_precise());
    }

    #[test]
    fn only_a_gap_outside_the_intervals_is_a_difference() {
        let steady = estimate(&[100.0, 100.0, 100.0]);
        let verdict = |values: &[f64]| estimate(values).against(steady);
        assert_eq!(verdict(&[79.0, 80.0, 81.0]), Difference::Lower(Share(0.2)));
        assert_eq!(verdict(&[60.0, 80.0, 100.0]), Difference::Undecided);
        assert_eq!(verdict(&[93.0, 96.0, 99.0]), Difference::Negligible);
        assert_eq!(verdict(&[101.0, 101.0]), Difference::Negligible);
        assert_eq!(verdict(&[50.0, 100.0, 150.0]), Difference::Undecided);
        assert_eq!(verdict(&[50.0]), Difference::Undecided);
    }

    #[test]
    fn one_stalled_repeat_does_not_hide_a_slowdown() {
        let verdict = |ratios: &[f64]| Samples(ratios.to_vec()).against_one(2.0);
        let stalled = [2.0, 2.1, 1.9, 2.0, 2.2, 2.0, 1.9, 18.0];
        assert_eq!(verdict(&stalled), Difference::Higher(Share(1.0)));
        assert_eq!(verdict(&[0.5, 2.0, 4.0]), Difference::Undecided);
    }

    #[test]
    fn quantiles_agree_with_the_median() {
        let values = [4.0, 1.0, 3.0, 2.0];
        assert_eq!(quantile(&values, 0.5), crate::units::median(values));
        assert_eq!(quantile(&values, 1.0), Some(4.0));
        assert_eq!(quantile(&[], 0.5), None);
    }
}
