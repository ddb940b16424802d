//! The price of electricity, in the currency that the user typed.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::grouped;
use crate::units::Watts;

const HOURS_A_YEAR: f64 = 8766.0;
/// Enough for `US$` and `CHF`, each with a space.
const LONGEST_CURRENCY: usize = 4;

/// What drawing `watts` all year comes to, in kilowatt-hours.
pub fn yearly_kwh(watts: Watts) -> f64 {
    watts.0 * HOURS_A_YEAR / 1e3
}

/// Of a kilowatt-hour: `0.25`, `$0.25` or `0.25 EUR`. Recordings store it by field name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredPrice")]
pub struct Price {
    per_kwh: f64,
    prefix: String,
    suffix: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredPrice {
    Format1(f64),
    Current {
        per_kwh: f64,
        prefix: String,
        suffix: String,
    },
}

impl From<StoredPrice> for Price {
    fn from(stored: StoredPrice) -> Self {
        match stored {
            StoredPrice::Format1(per_kwh) => Self {
                per_kwh,
                ..Self::default()
            },
            StoredPrice::Current {
                per_kwh,
                prefix,
                suffix,
            } => Self {
                per_kwh,
                prefix,
                suffix,
            },
        }
    }
}

impl Price {
    pub fn amount(&self, kwh: f64) -> f64 {
        kwh * self.per_kwh
    }

    /// `$1,490`, or `$0.31` for a small amount.
    pub fn of(&self, kwh: f64) -> String {
        let amount = match self.amount(kwh) {
            amount @ ..10.0 => format!("{amount:.2}"),
            amount => grouped(amount.round() as u64),
        };
        format!("{}{amount}{}", self.prefix, self.suffix)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct NotAPrice;

impl FromStr for Price {
    type Err = NotAPrice;

    fn from_str(text: &str) -> Result<Self, NotAPrice> {
        let text = text.trim();
        let is_currency =
            |c: char| !c.is_control() && !c.is_ascii_digit() && !".,+-−/%".contains(c);
        let number = text.trim_matches(is_currency);
        let (prefix, suffix) = text.split_once(number).ok_or(NotAPrice)?;
        let has_one_currency = (prefix.is_empty() || suffix.is_empty())
            && prefix.chars().chain(suffix.chars()).count() <= LONGEST_CURRENCY;
        match number.parse() {
            Ok(per_kwh @ 0.0..f64::INFINITY) if has_one_currency => Ok(Self {
                per_kwh,
                prefix: prefix.to_owned(),
                suffix: suffix.to_owned(),
            }),
            _ => Err(NotAPrice),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_has_the_currency_where_the_user_put_it() {
        let cost = |price: &str| price.parse::<Price>().map(|price| price.of(5960.0));
        for (price, expected) in [
            ("0.25", "1,490"),
            ("$0.25", "$1,490"),
            (" 0.25 € ", "1,490 €"),
            ("CHF .25", "CHF 1,490"),
            ("£0.0001", "£0.60"),
        ] {
            assert_eq!(cost(price).as_deref(), Ok(expected));
        }
        for bad in [
            "", "$", "-1", "0,25", "$0.25€", "nan", "0.25/kWh", "cheap 1",
        ] {
            assert_eq!(cost(bad), Err(NotAPrice), "{bad}");
        }
    }

    #[test]
    fn a_recording_of_format_1_has_a_bare_number() {
        let [old, typed] = ["0.25", "0.25 €"].map(|text| text.parse::<Price>().unwrap());
        assert_eq!(serde_json::from_str::<Price>("0.25").unwrap(), old);
        let stored = serde_json::to_string(&typed).unwrap();
        assert_eq!(serde_json::from_str::<Price>(&stored).unwrap(), typed);
    }
}
