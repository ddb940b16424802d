//! The flags that only studies take.

use std::time::Duration;

use crate::input::{BadInput, quantity, quoted};
use crate::model::Price;
use crate::study::{Pattern, StudyKind, StudyOptions};
use crate::units::Bytes;

const MAX_MESSAGE: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The study to run
    #[arg(value_name = "STUDY")]
    pub(super) kind: StudyKind,

    /// Time limit for the whole run [default: login, plus 30s to 160s by study]
    #[arg(long, value_name = "TIME", value_parser = quantity::time)]
    pub(super) max_time: Option<Duration>,

    /// wait: repeat at the lowest CPU frequency, where cpufreq is writable
    #[arg(long)]
    dvfs: bool,

    /// priority: the TOS byte to test, which is the DSCP times 4 [default: 0x10]
    #[arg(long, value_name = "BYTE", value_parser = tos)]
    tos: Option<u8>,

    /// jitter, priority: the emulated job's communication pattern [default: halo]
    #[arg(long)]
    pattern: Option<Pattern>,

    /// jitter, priority: the size of the emulated job's messages [default: 256KiB]
    #[arg(long, value_name = "SIZE", value_parser = message_size)]
    message_size: Option<Bytes>,
}

impl Args {
    pub(super) fn options(&self, price_per_kwh: Option<Price>) -> StudyOptions {
        let usual = StudyOptions::default();
        StudyOptions {
            dvfs: self.dvfs,
            tos: self.tos.unwrap_or(usual.tos),
            pattern: self.pattern.unwrap_or(usual.pattern),
            message_size: self.message_size.unwrap_or(usual.message_size),
            price_per_kwh,
        }
    }

    /// A note for each flag of another study. It is no error, since one hosts.yaml serves them all.
    pub(super) fn unused(&self) -> impl Iterator<Item = String> + use<> {
        let kind = self.kind;
        let has_job = matches!(kind, StudyKind::Jitter | StudyKind::Priority);
        let flags = [
            ("--dvfs", self.dvfs && kind != StudyKind::Wait),
            ("--tos", self.tos.is_some() && kind != StudyKind::Priority),
            ("--pattern", self.pattern.is_some() && !has_job),
            ("--message-size", self.message_size.is_some() && !has_job),
        ];
        let unused = flags.into_iter().filter(|(_, unused)| *unused);
        unused.map(move |(flag, _)| format!("{flag} has no effect on the {kind} study."))
    }
}

fn tos(text: &str) -> Result<u8, BadInput> {
    let byte = match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u8::from_str_radix(digits, 16),
        None => text.parse(),
    };
    // The two lowest bits are ECN's, and TCP sets them itself.
    byte.ok()
        .filter(|byte| *byte > 0 && byte % 4 == 0)
        .ok_or_else(|| {
            let remedy = "give a multiple of 4 from 4 to 252, as in 0x10, or 0xb8 for DSCP 46";
            BadInput::new(format!("{} is not a valid TOS byte", quoted(text)), remedy)
        })
}

fn message_size(text: &str) -> Result<Bytes, BadInput> {
    match quantity::size(text)? {
        size @ Bytes(1..=MAX_MESSAGE) => Ok(size),
        _ => Err(BadInput::new(
            format!("{} is out of range", quoted(text)),
            "give a size from 1B to 64MiB",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_hexadecimal_or_decimal_and_leaves_ecn_alone() {
        assert_eq!(
            ["0x10", "0XB8", "184"].map(|text| tos(text).ok()),
            [16, 184, 184].map(Some)
        );
        for bad in ["0", "46", "256", "0x", "ef", "-4"] {
            assert!(tos(bad).is_err(), "{bad}");
        }
    }
}
