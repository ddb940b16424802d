//! One figure with its interval, as text and as JSON.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::study::stats::{Estimate, Samples};
use crate::units::{BitsPerSec, Bytes, Share};

pub const NOT_MEASURED: &str = "-";

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Number,
    Micros,
    Rate,
    Share,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct JsonObject(Map<String, Value>);

/// Anything that may give an estimate.
pub trait ToEstimate {
    fn to_estimate(self) -> Option<Estimate>;
}

impl ToEstimate for &Samples {
    fn to_estimate(self) -> Option<Estimate> {
        self.estimate()
    }
}

impl ToEstimate for Option<Estimate> {
    fn to_estimate(self) -> Option<Estimate> {
        self
    }
}

impl ToEstimate for Option<f64> {
    fn to_estimate(self) -> Option<Estimate> {
        let margin = None;
        self.map(|value| Estimate { value, margin })
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Number => three_digits(value),
            Self::Micros if value.abs() >= 999_500.0 => format!("{} s", three_digits(value / 1e6)),
            Self::Micros if value.abs() >= 999.5 => format!("{} ms", three_digits(value / 1e3)),
            Self::Micros => format!("{} µs", three_digits(value)),
            Self::Rate => BitsPerSec(value as u64).to_string(),
            Self::Share => Share(value).to_string(),
        }
    }

    /// `191 Mb/s ±0.4%`, or a dash for what was not measured.
    pub fn cell(self, figure: impl ToEstimate) -> String {
        let Some(estimate) = figure.to_estimate() else {
            return NOT_MEASURED.to_owned();
        };
        let value = self.show(estimate.value);
        match estimate.relative_margin() {
            None => value,
            Some(10.0..) => format!("{value} ±>999%"),
            Some(share) => format!("{value} ±{}", Share(share)),
        }
    }
}

impl JsonObject {
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.to_owned(), json!(value));
        self
    }

    /// The value as `name`, and the ends of its interval as `name_ci95`.
    pub fn figure(self, name: &str, figure: impl ToEstimate) -> Self {
        let estimate = figure.to_estimate();
        self.with(name, estimate.map(|estimate| estimate.value))
            .with(
                &format!("{name}_ci95"),
                estimate.and_then(Estimate::interval),
            )
    }
}

fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.9995.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

/// A message size as programmers write it: `64 KiB`.
pub fn binary_size(size: Bytes) -> String {
    match size.0 {
        0..1024 => format!("{} B", size.0),
        bytes if bytes % (1 << 20) == 0 => format!("{} MiB", bytes >> 20),
        bytes if bytes % (1 << 10) == 0 => format!("{} KiB", bytes >> 10),
        _ => size.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_carries_its_interval_and_keeps_its_sign() {
        let figure = Some(Estimate {
            value: -2000.0,
            margin: Some(100.0),
        });
        assert_eq!(Unit::Micros.cell(figure), "-2.00 ms ±5%");
        assert_eq!(
            json!(JsonObject::default().figure("wait", figure)),
            json!({"wait": -2000.0, "wait_ci95": [-2100.0, -1900.0]})
        );
    }

    #[test]
    fn what_was_not_measured_is_never_zero() {
        let nothing = &Samples::default();
        assert_eq!(Unit::Rate.cell(nothing), "-");
        assert_eq!(
            json!(JsonObject::default().figure("rate", nothing)),
            json!({"rate": null, "rate_ci95": null})
        );
    }
}
