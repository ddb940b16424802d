//! Watts, idle power and its waste, on hosts with stand-in sensors.

mod from_the_head;
mod gpus;
mod idle;
pub mod meter;
mod programs;
mod root_only;

use crate::support::Report;

#[track_caller]
fn assert_near(report: &Report, host: &str, field: &str, watts: f64) {
    let read = report.host(host)[field].as_f64();
    eprintln!("{host} {field}: {read:.1?} of {watts}");
    let is_near = read.is_some_and(|read| (read / watts - 1.0).abs() <= 0.05);
    assert!(is_near, "{field} is not {watts}: {}", report.host(host));
}

#[track_caller]
fn assert_unknown(report: &Report, host: &str, words: &[&str]) {
    let host = report.host(host);
    assert!(
        host["watts"].is_null() && host["idle_watts"].is_null(),
        "{host}"
    );
    let note = host["power_note"].as_str().unwrap_or_default();
    assert!(words.iter().all(|word| note.contains(word)), "{host}");
}
