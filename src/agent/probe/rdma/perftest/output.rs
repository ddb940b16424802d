//! Parses perftest's text output. Its JSON is missing or invalid in releases still in use.

use crate::agent::rlimit;
use crate::units::{BitsPerSec, Bytes, Nanos};

const BITS_PER_MEBIBYTE: f64 = 8.0 * 1024.0 * 1024.0;
/// Columns of the table of results.
const AVERAGE_RATE: usize = 3;
const TYPICAL_LATENCY: usize = 4;
const MAX_ERROR_LENGTH: usize = 160;
/// Locked memory that holds perftest's queues with room to spare.
const ENOUGH_MEMLOCK: Bytes = Bytes(1 << 20);

pub fn rate(output: &str) -> Option<BitsPerSec> {
    let (header, row) = results(output)?;
    // The other unit is MiB/s, even where it is headed MB/sec.
    let unit = if header.contains("Gb/sec") {
        1e9
    } else {
        BITS_PER_MEBIBYTE
    };
    Some(BitsPerSec((row.get(AVERAGE_RATE)? * unit) as u64)).filter(|rate| rate.0 > 0)
}

/// Every sample or, where only the table was printed, their median.
pub fn round_trips(output: &str) -> Option<Vec<Nanos>> {
    let (_, row) = results(output)?;
    let typical = row
        .get(TYPICAL_LATENCY)
        .copied()
        .filter(|&micros| micros > 0.0)?;
    // As in `17, 1.84`.
    let sample = |line: &str| {
        let (rank, micros) = line.split_once(", ")?;
        rank.parse::<u32>().ok().and(micros.parse::<f64>().ok())
    };
    let mut halves: Vec<_> = output.lines().filter_map(sample).collect();
    if halves.is_empty() {
        halves.push(typical);
    }
    // A write test reports half a round trip, in µs.
    Some(
        halves
            .iter()
            .map(|half| Nanos((half * 2e3).round() as u64))
            .collect(),
    )
}

/// The table's header, and the first row of numbers under it.
fn results(output: &str) -> Option<(&str, Vec<f64>)> {
    let mut lines = output.lines();
    let header = lines.find(|line| line.contains("#bytes"))?;
    let numbers = |line: &str| {
        let row: Option<Vec<f64>> = line
            .split_whitespace()
            .map(|cell| cell.parse().ok())
            .collect();
        row.filter(|row| row.len() > AVERAGE_RATE && row.iter().all(|cell| cell.is_finite()))
    };
    Some((header, lines.find_map(numbers)?))
}

/// The client started before its server was listening.
pub fn could_not_connect(output: &str) -> bool {
    output.contains("Couldn't connect to")
}

/// How perftest reports `IBV_WC_RETRY_EXC_ERR`.
const RETRIES_EXCEEDED: &str = "Failed status 12:";

/// Why there is no result and, where the error points to one, the remedy. `memlock` is the limit on
/// locked memory that perftest ran under.
pub fn reason(output: &str, memlock: Option<Bytes>) -> String {
    let error_line = error_line(output);
    let lowered = error_line.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lowered.contains(phrase));
    // A queue can also fail for other reasons, as on a NIC with no reliable connections.
    let is_too_low = |&limit: &Bytes| {
        mentions(&["allocate mr", "create mr"])
            || (limit < ENOUGH_MEMLOCK && mentions(&["create cq", "create qp"]))
    };
    if let Some(limit) = memlock.filter(is_too_low) {
        format!("{error_line}; {}", rlimit::low_memlock(limit))
    } else if output.contains(RETRIES_EXCEEDED) {
        format!(
            "{error_line} (status 12, transport retries exceeded); the peer sent no \
             acknowledgement: check the cable, the partition (--pkey) and the traffic class (--tclass)"
        )
    } else if mentions(&["completion with error"]) {
        format!("{error_line}; check that RDMA passes between the two ports")
    } else {
        error_line
    }
}

/// The line that best explains why there is no result. The first error is the cause of the rest.
fn error_line(output: &str) -> String {
    const ERROR_WORDS: [&str; 8] = [
        "fail",
        "error",
        "unable",
        "couldn't",
        "cannot",
        " not ",
        "invalid",
        "unrecognized",
    ];
    let mut lines = output.lines().map(str::trim);
    let line = lines.clone().find(|line| {
        ERROR_WORDS
            .iter()
            .any(|phrase| line.to_lowercase().contains(phrase))
    });
    let line = line.or_else(|| lines.rfind(|line| line.contains(char::is_alphabetic)));
    match line.filter(|_| results(output).is_none()) {
        Some(line) => {
            let line: String = line.chars().take(MAX_ERROR_LENGTH).collect();
            format!("perftest failed: {line}")
        }
        None => "perftest gave no usable result".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bandwidth(unit: &str, average: &str) -> String {
        format!(
            " Dual-port       : OFF\t\tDevice         : mlx5_0\n\
             ---------------\n \
             #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   MsgRate[Mpps]\n\
             Conflicting CPU frequency values detected: 1200.0 != 3400.0.\n \
             65536      5000             0.00               {average}  \t\t   0.185\n\
             ---------------\n"
        )
    }

    const LATENCY_HEADER: &str = " #bytes #iterations    t_min[usec]    t_max[usec]  \
        t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]\n";
    const LATENCY_ROW: &str =
        " 2       1000          0.91           4.10         1.25     1.31  0.2  2.0\n";

    #[test]
    fn the_rate_is_the_average_in_the_unit_of_the_header() {
        assert_eq!(
            rate(&bandwidth("Gb/sec", "97.25")),
            Some(BitsPerSec(97_250_000_000))
        );
        assert_eq!(
            rate(&bandwidth("MB/sec", "1000.00")),
            Some(BitsPerSec(8_388_608_000))
        );
    }

    #[test]
    fn no_result_is_never_a_rate_of_zero() {
        for average in ["0.00", "nan", "inf", "-1", "x"] {
            assert_eq!(rate(&bandwidth("Gb/sec", average)), None);
        }
        assert_eq!(rate(""), None);
    }

    #[test]
    fn latencies_are_doubled_to_whole_round_trips() {
        let table = format!("{LATENCY_HEADER}{LATENCY_ROW}");
        assert_eq!(round_trips(&table), Some(vec![Nanos(2500)]));
        let samples = format!("{LATENCY_HEADER}#, usec\n1, 0.91\n2, 4.1\n{table}");
        assert_eq!(round_trips(&samples), Some(vec![Nanos(1820), Nanos(8200)]));
        assert_eq!(round_trips(LATENCY_HEADER), None);
    }

    #[test]
    fn the_limit_on_locked_memory_is_named_only_where_it_can_be_the_cause() {
        let names_limit = |output, kibibytes: Option<u64>| {
            reason(output, kibibytes.map(|limit| Bytes(limit << 10))).contains("ulimit -l")
        };
        let no_buffer = "Couldn't allocate MR\nfailed to create mr\n";
        assert!(names_limit(no_buffer, Some(8192)) && !names_limit(no_buffer, None));
        let no_queue = "Unable to create QP.\n";
        assert!(names_limit(no_queue, Some(64)) && !names_limit(no_queue, Some(8192)));
        assert!(!names_limit("Failed to modify QP to RTR\n", Some(64)));
    }

    #[test]
    fn a_completion_error_is_named_if_the_retries_ran_out() {
        let reason_of = |status: u8| {
            let output =
                format!(" Completion with error at client\n Failed status {status}: wr_id 0");
            reason(&output, None)
        };
        assert!(reason_of(12).contains("retries exceeded"));
        assert!(!reason_of(10).contains("retries exceeded"));
    }

    #[test]
    fn the_first_error_line_is_the_reason() {
        let output = " Mtu : 1024[B]\nFailed to modify QP to RTR\n Unable to Connect the HCA's\n";
        assert_eq!(
            error_line(output),
            "perftest failed: Failed to modify QP to RTR"
        );
        assert_eq!(
            error_line("Segmentation fault\n---\n"),
            "perftest failed: Segmentation fault"
        );
        assert_eq!(error_line(""), "perftest gave no usable result");
    }
}
