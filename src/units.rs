//! Quantities as types. They convert where a number enters and where it is printed.

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Of two middle values, the greater.
pub fn median<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> Option<T> {
    median_by(values, |a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal))
}

/// Of two middle values, the lesser.
pub fn lower_median<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> Option<T> {
    median(values.into_iter().map(Reverse)).map(|Reverse(value)| value)
}

pub fn median_by<T>(
    values: impl IntoIterator<Item = T>,
    order: impl FnMut(&T, &T) -> Ordering,
) -> Option<T> {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| {
        values.select_nth_unstable_by(middle, order);
        values.swap_remove(middle)
    })
}

/// Declares a newtype that adds, sums and is stored as its bare number.
macro_rules! quantity {
    ($(#[$attribute:meta])* $name:ident($inner:ty)) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self((self.0 as f64 * factor) as $inner)
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self::default(), Add::add)
            }
        }
    };
}

quantity! {
    /// A round trip or another short time that is measured and shown.
    #[derive(Eq, Ord, Hash)]
    Nanos(u64)
}
quantity! {
    #[derive(Eq, Ord, Hash)]
    BitsPerSec(u64)
}
quantity! {
    #[derive(Eq, Ord, Hash)]
    Bytes(u64)
}
quantity!(Watts(f64));
quantity!(Joules(f64));
quantity! {
    /// A part of a whole: 0.25 is shown as 25%.
    Share(f64)
}

quantity! {
    /// An oversubscription: 3 is shown as 3:1.
    Ratio(f64)
}

impl Nanos {
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros * 1000)
    }

    pub fn as_micros(self) -> f64 {
        self.0 as f64 / 1e3
    }

    pub fn as_secs(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl From<Duration> for Nanos {
    fn from(span: Duration) -> Self {
        Self(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl BitsPerSec {
    pub const fn from_mbps(mbps: u64) -> Self {
        Self(mbps * 1_000_000)
    }

    pub fn over(self, span: Duration) -> Bytes {
        Bytes((self.0 as f64 * span.as_secs_f64() / 8.0) as u64)
    }

    pub fn time_for(self, bytes: Bytes) -> Duration {
        Duration::from_secs_f64(bytes.0 as f64 * 8.0 / self.0.max(1) as f64)
    }
}

impl Bytes {
    pub fn per(self, span: Duration) -> BitsPerSec {
        BitsPerSec((self.0 as f64 * 8.0 / span.as_secs_f64()) as u64)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Watts {
    pub fn over(self, span: Duration) -> Joules {
        Joules(self.0 * span.as_secs_f64())
    }
}

impl Sub for Watts {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Joules {
    pub fn per(self, span: Duration) -> Watts {
        Watts(self.0 / span.as_secs_f64())
    }
}

/// A time on the head's monotonic clock, counted from the start of the run.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Moment {
    micros: u64,
}

impl Moment {
    pub const START: Self = Self::from_micros(0);

    pub const fn from_micros(micros: u64) -> Self {
        Self { micros }
    }

    /// How long after `earlier` this is; zero if it isn't.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros.saturating_sub(earlier.micros))
    }

    pub fn since_start(self) -> Duration {
        self.since(Self::START)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        let span = u64::try_from(span.as_micros()).unwrap_or(u64::MAX);
        Self {
            micros: self.micros.saturating_add(span),
        }
    }
}

/// Writes `value` in the largest of `units`, each a thousand of the last, that keeps it short.
fn write_scaled(f: &mut fmt::Formatter<'_>, mut value: f64, units: &[&str]) -> fmt::Result {
    let mut step = 0;
    while value.abs() >= 999.5 && step + 1 < units.len() {
        value /= 1000.0;
        step += 1;
    }
    let tenths = (value * 10.0).round();
    let decimals = usize::from(tenths.abs() < 100.0 && tenths % 10.0 != 0.0);
    f.pad(&format!("{value:.decimals$} {}", units[step]))
}

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.as_micros(), &["µs", "ms", "s"])
    }
}

impl fmt::Display for BitsPerSec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.0 as f64, &["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"])
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.0 as f64, &["B", "kB", "MB", "GB", "TB", "PB"])
    }
}

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.0, &["W", "kW", "MW"])
    }
}

impl fmt::Display for Joules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_scaled(f, self.0, &["J", "kJ", "MJ"])
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:1", (self.0 * 10.0).round() / 10.0))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = self.0 * 100.0;
        let decimals = match percent.abs() {
            ..0.95 => 2,
            ..9.95 => 1,
            _ => 0,
        };
        let scale = 10_f64.powi(decimals);
        f.pad(&format!("{}%", (percent * scale).round() / scale))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short_and_never_round_up_to_four_digits() {
        assert_eq!(BitsPerSec(191_400_000).to_string(), "191 Mb/s");
        assert_eq!(BitsPerSec(999_700_000).to_string(), "1 Gb/s");
        assert_eq!(Nanos(4_310_000).to_string(), "4.3 ms");
        assert_eq!(Nanos(900).to_string(), "0.9 µs");
        assert_eq!(Watts(2410.0).to_string(), "2.4 kW");
        assert_eq!(Watts(9.97).to_string(), "10 W");
    }

    #[test]
    fn small_shares_keep_their_digits() {
        let shown = [0.0, 0.0004, 0.012, 0.02, 0.254].map(|share| Share(share).to_string());
        assert_eq!(shown, ["0%", "0.04%", "1.2%", "2%", "25%"]);
    }
}
