//! Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::text::printable;

/// A metric's name and help. A name that ends in `_total` is a counter, and any other a gauge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family(pub &'static str, pub &'static str);

/// Label pairs, spelled out.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(String);

impl Labels {
    /// To Prometheus an empty value is no label, so it is left out.
    pub fn and(&self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            return self.clone();
        }
        let value = printable(value).replace('\\', r"\\").replace('"', r#"\""#);
        let comma = if self.0.is_empty() { "" } else { "," };
        Self(format!("{}{comma}{name}=\"{value}\"", self.0))
    }
}

/// Takes samples in any order; the format wants each family's together.
#[derive(Default)]
pub struct Exposition(BTreeMap<Family, String>);

impl Exposition {
    /// What is unknown gets no sample.
    pub fn add(&mut self, family: Family, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return;
        };
        let (Family(name, _), Labels(labels)) = (family, labels);
        *self.0.entry(family).or_default() += &match labels.as_str() {
            "" => format!("fabtop_{name} {value}\n"),
            _ => format!("fabtop_{name}{{{labels}}} {value}\n"),
        };
    }

    pub fn into_text(self) -> String {
        let mut families = self.0.into_iter().map(|(Family(name, help), samples)| {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            format!("# HELP fabtop_{name} {help}\n# TYPE fabtop_{name} {kind}\n{samples}")
        });
        families.join("")
    }
}
