//! Quantities as users write them. One whose unit is in doubt is refused, never guessed at.

use std::time::Duration;

use super::{BadInput, quoted};
use crate::units::{BitsPerSec, Bytes, Share};

/// A number with no unit is taken as bits per second, or as bytes, from here up. Below, it could
/// as well be ethtool's megabits.
const MIN_WITHOUT_UNIT: f64 = 1e7;
const MAX_TIME: Duration = Duration::from_secs(366 * 24 * 3600);

/// Splits `2.5 G` into its number and its unit.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let number = number
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())?;
    Some((number, unit.trim_start()))
}

fn invalid(text: &str, cause: &str, remedy: &str) -> BadInput {
    BadInput::new(format!("{} {cause}", quoted(text)), remedy)
}

/// `200M`, `100G`, `25Gb/s`, `10 Gbit/s`.
pub fn rate(text: &str) -> Result<BitsPerSec, BadInput> {
    let refuse = |cause| {
        invalid(
            text,
            cause,
            "give bits per second, as in 200M, 100G or 25Gb/s",
        )
    };
    let (number, unit) = split(text).ok_or_else(|| refuse("is not a rate"))?;
    let scale = match unit
        .chars()
        .next()
        .map(|prefix| prefix.to_ascii_uppercase())
    {
        Some('K') => 1e3,
        Some('M') => 1e6,
        Some('G') => 1e9,
        Some('T') => 1e12,
        _ => 1.0,
    };
    let (prefix, rest) = unit.split_at(usize::from(scale > 1.0));
    match rest {
        "" if prefix.is_empty() && number < MIN_WITHOUT_UNIT => return Err(refuse("has no unit")),
        "b" if prefix == prefix.to_lowercase() => {
            return Err(refuse("has an unclear unit: it could be bits or bytes"));
        }
        "" | "b" | "b/s" | "b/sec" | "bps" | "bE" => {}
        _ if matches!(
            rest.to_lowercase()
                .trim_end_matches("/sec")
                .trim_end_matches("/s"),
            "bit" | "bits"
        ) => {}
        _ if rest.trim_start_matches('i').starts_with('B') || rest.starts_with("byte") => {
            return Err(refuse(
                "has an unclear unit: B is bytes, and line rates are in bits",
            ));
        }
        _ => return Err(refuse("has an unknown unit")),
    }
    match number * scale {
        bits @ 1e3..=1e15 => Ok(BitsPerSec(bits.round() as u64)),
        _ => Err(refuse("is not a rate between 1 kb/s and 1 Pb/s")),
    }
}

/// `10MB`, `2GiB`, `500M`.
pub fn size(text: &str) -> Result<Bytes, BadInput> {
    let refuse = |cause| invalid(text, cause, "give bytes, as in 500MB, 10GB or 1TiB");
    let (number, unit) = split(text).ok_or_else(|| refuse("is not a size"))?;
    if unit.is_empty() && number < MIN_WITHOUT_UNIT {
        return Err(refuse("has no unit"));
    }
    if unit.ends_with('b') || unit.contains("bit") {
        return Err(refuse(
            "has an unclear unit: b is bits, and sizes are in bytes",
        ));
    }
    match text.trim().parse() {
        Ok(bytesize::ByteSize(0)) => Err(refuse("is zero")),
        Ok(bytesize::ByteSize(bytes)) => Ok(Bytes(bytes)),
        Err(_) => Err(refuse("has an unknown unit")),
    }
}

/// `90s`, `12h`, `1h30m`.
pub fn time(text: &str) -> Result<Duration, BadInput> {
    let refuse = |cause| invalid(text, cause, "give a time as in 90s, 15m or 12h");
    if matches!(split(text), Some((_, ""))) {
        return Err(refuse("has no unit"));
    }
    if text.contains('M') {
        return Err(refuse("has an unclear unit: M could be minutes or months"));
    }
    match humantime::parse_duration(text.trim()) {
        Ok(Duration::ZERO) => Err(refuse("is zero")),
        Ok(span) if span > MAX_TIME => Err(refuse("is over a year")),
        Ok(span) => Ok(span),
        Err(_) => Err(refuse("is not a time")),
    }
}

/// Like [`time`], but a bare number is seconds, as in pdsh.
pub fn seconds(text: &str) -> Result<Duration, BadInput> {
    match split(text) {
        Some((_, "")) => time(&format!("{}s", text.trim())),
        _ => time(text),
    }
}

/// `15` or `15%`.
pub fn percent(text: &str) -> Result<Share, BadInput> {
    match split(text) {
        Some((percent @ ..=100.0, "" | "%")) => Ok(Share(percent / 100.0)),
        _ => Err(invalid(
            text,
            "is not a percentage",
            "give a number from 0 to 100, as in 15 or 2.5%",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_refused<T: std::fmt::Debug>(
        parse: fn(&str) -> Result<T, BadInput>,
        cases: &[(&str, &str)],
    ) {
        for (text, cause) in cases {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_rate_is_bits_however_that_is_spelled() {
        for text in [
            "25G",
            "25g",
            "25Gb/s",
            "25 Gbit/s",
            "25gbit",
            "25Gbps",
            "25GbE",
            "25000M",
            "0.025T",
            "25000000000",
        ] {
            assert_eq!(rate(text), Ok(BitsPerSec::from_mbps(25_000)), "{text}");
        }
        assert_refused(
            rate,
            &[
                ("200", "no unit"),
                ("100000", "no unit"),
                ("25GB/s", "B is bytes"),
                ("25GiB", "B is bytes"),
                ("100mb", "bits or bytes"),
                ("2,5G", "unknown unit"),
                ("0G", "not a rate"),
                ("-1G", "not a rate"),
                ("fast", "not a rate"),
            ],
        );
    }

    #[test]
    fn a_size_is_bytes() {
        assert_eq!(size("10MB"), Ok(Bytes(10_000_000)));
        assert_eq!(size("1.5 GiB"), Ok(Bytes(3 << 29)));
        assert_refused(
            size,
            &[
                ("10", "no unit"),
                ("10Mb", "b is bits"),
                ("0MB", "is zero"),
                ("1MB/s", "unknown unit"),
            ],
        );
    }

    #[test]
    fn only_a_timeout_may_leave_out_its_unit() {
        assert_eq!(time("1h30m"), Ok(Duration::from_mins(90)));
        assert_eq!(seconds("0.5"), Ok(Duration::from_millis(500)));
        assert_refused(
            time,
            &[
                ("90", "no unit"),
                ("5M", "months"),
                ("0s", "is zero"),
                ("9y", "over a year"),
            ],
        );
    }

    #[test]
    fn a_percentage_needs_no_sign() {
        assert_eq!(
            (percent("50"), percent("50 %")),
            (Ok(Share(0.5)), Ok(Share(0.5)))
        );
        assert_refused(
            percent,
            &[
                ("101", "percentage"),
                ("-1", "percentage"),
                ("NaN", "percentage"),
            ],
        );
    }
}
