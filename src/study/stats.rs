//! Repeated measurements, and how sure they make us.

use crate::units::Share;

/// Repeating stops once the 95% interval is within this share of the mean.
pub const PRECISION: f64 = 0.025;
/// A larger gap is never called no difference just because the intervals are wide.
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

/// How one figure stands to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    /// By this share of the other.
    Lower(Share),
    Higher(Share),
    /// Within the intervals, or too small to matter.
    Negligible,
    /// It takes more repeats to tell.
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

    /// How a `ratio` stands to 1, of which these are repeats. Their logarithms decide, so that one
    /// stalled repeat can't hide a clear effect.
    pub fn against_one(&self, ratio: f64) -> Difference {
        let logarithms: Self = self.0.iter().map(|ratio| ratio.ln()).collect();
        match logarithms.estimate().and_then(Estimate::interval) {
            Some([low, high]) => Difference::of(ratio - 1.0, (low..=high).contains(&0.0)),
            None => Difference::Undecided,
        }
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
        let gap = self.value - other.value;
        Difference::of(gap / other.value, gap.abs() <= own.hypot(others))
    }
}

impl Difference {
    /// From the gap as a signed share.
    fn of(gap: f64, within_intervals: bool) -> Self {
        let share = Share(gap.abs());
        if within_intervals && share.0 > WIDE_INTERVAL {
            Self::Undecided
        } else if within_intervals || share.0 < PRECISION {
            Self::Negligible
        } else if gap < 0.0 {
            Self::Lower(share)
        } else {
            Self::Higher(share)
        }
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

pub fn median(values: &[f64]) -> Option<f64> {
    quantile(values, 0.5)
}

/// Interpolated between the two nearest values.
pub fn quantile(values: &[f64], share: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = sorted.len().checked_sub(1)? as f64 * share;
    let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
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
        assert_eq!(verdict(&[90.0, 95.0, 100.0]), Difference::Negligible);
        assert_eq!(verdict(&[101.0, 101.0]), Difference::Negligible);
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
    fn quantiles_interpolate() {
        assert_eq!(median(&[4.0, 1.0, 3.0, 2.0]), Some(2.5));
        assert_eq!(quantile(&[0.0, 100.0], 0.99), Some(99.0));
        assert_eq!(median(&[]), None);
    }
}
