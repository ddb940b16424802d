//! RAPL and amd_energy.

use std::time::{Duration, Instant};

use super::{figure, sample_of};
use crate::agent::fake_root::FakeRoot;
use crate::agent::sensor::energy::EnergySensor;
use crate::agent::sensor::reading::{Sensor, SensorOptions};
use crate::agent::sensor::{hwmon, rapl, total};
use crate::agent::sysfs;

fn powercap(zones: &[(&str, &str)]) -> FakeRoot {
    let root = FakeRoot::new();
    for (dir, name) in zones {
        let files = [("name", *name), ("energy_uj", "7"), ("enabled", "0")];
        root.put(&format!("sys/class/powercap/{dir}"), &files);
    }
    root
}

fn rapl_of(root: &FakeRoot) -> EnergySensor {
    rapl::find(root.path(), SensorOptions::default()).unwrap()
}

fn zone_names(counters: &EnergySensor) -> Vec<&str> {
    counters
        .zones
        .iter()
        .map(|zone| zone.name.as_str())
        .collect()
}

/// The figure after a second in which the zones rose from 0 to these texts.
fn after_a_second(mut counters: EnergySensor, texts: &[&str]) -> String {
    let start = Instant::now();
    counters.advance(texts.iter().map(|_| "0"), start);
    let reading = counters.advance(texts, start + Duration::from_secs(1));
    figure(&total::of(&[(&counters.info(), reading)]))
}

#[test]
fn packages_and_memory_count_once_and_nothing_else_does() {
    let root = powercap(&[
        ("intel-rapl:0", "package-0"),
        ("intel-rapl:0:0", "core"),
        ("intel-rapl:0:1", "dram"),
        ("intel-rapl:1", "package-1"),
        ("intel-rapl:1:0", "dram"),
        ("intel-rapl:1:1", "uncore"),
        ("intel-rapl:2", "psys"),
        ("intel-rapl-mmio:0", "package-0"),
    ]);
    assert_eq!(
        zone_names(&rapl_of(&root)),
        ["package-0", "dram-0", "package-1", "dram-1"]
    );
    let after = |texts| after_a_second(rapl_of(&root), texts);
    assert_eq!(
        after(&["60000000", "9000000", "62000000", "9000000"]),
        "140 W cpu+dram"
    );
    assert_eq!(after(&["60000000", "0", "62000000", "0"]), "122 W cpu");
    assert_eq!(
        after(&["60000000", "9000000", "0", "9000000"]),
        "RAPL's energy counter is stuck"
    );
    assert!(after(&["60000000", "9000000", "-1", "9000000"]).ends_with("not a number"));
}

#[test]
fn the_mmio_driver_is_used_where_it_is_the_only_one() {
    let root = powercap(&[("intel-rapl-mmio:0", "package-0")]);
    assert_eq!(figure(&sample_of([rapl_of(&root)])), "pending");
}

#[test]
fn intels_dies_are_added_and_amds_are_one_counter() {
    let root = powercap(&[
        ("intel-rapl:0", "package-0-die-0"),
        ("intel-rapl:1", "package-0-die-1"),
        ("intel-rapl:2", "package-1-die-0"),
    ]);
    for (vendor, zones) in [
        ("GenuineIntel", 3),
        ("AuthenticAMD", 2),
        ("HygonGenuine", 2),
    ] {
        root.put("proc", &[("cpuinfo", &format!("vendor_id\t: {vendor}"))]);
        assert_eq!(rapl_of(&root).zones.len(), zones, "{vendor}");
    }
}

#[test]
fn amd_energy_counts_sockets_and_no_cores() {
    let root = FakeRoot::new();
    let labels = [
        ("name", "amd_energy"),
        ("energy1_label", "Ecore000"),
        ("energy2_label", "Esocket0"),
        ("energy3_label", "Esocket1"),
    ];
    root.put("sys/class/hwmon/hwmon3", &labels);
    let counters = hwmon::amd_energy(&hwmon::chips(root.path()), SensorOptions::default()).unwrap();
    assert!(counters.zones[0].file.ends_with("energy2_input"));
    assert_eq!(
        after_a_second(counters, &["70000000", "71000000"]),
        "141 W cpu"
    );
}

#[test]
fn captured_powercap_has_two_packages() {
    let Some(root) = FakeRoot::captured("procfs/sys.tar.gz", 0) else {
        return;
    };
    let counters = rapl_of(&root);
    assert_eq!(zone_names(&counters), ["package-0", "package-10"]);
    for zone in &counters.zones {
        assert_eq!(sysfs::number(&zone.file), Some(240_422_366_267_u64));
    }
}
