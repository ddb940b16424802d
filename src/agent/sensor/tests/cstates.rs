//! Boot options and C-states.

use crate::agent::fake_root::FakeRoot;
use crate::agent::sensor::cstates::CStateReader;
use crate::agent::sysfs;
use crate::units::Share;
use crate::wire::power::IdleEvidence;

const CPUS: &str = "sys/devices/system/cpu";

fn evidence(root: &FakeRoot) -> IdleEvidence {
    CStateReader::new(root.path()).evidence()
}

#[test]
fn boot_options_count_as_whole_words_and_under_their_own_driver() {
    for (driver, cmdline, found) in [
        ("none", "quiet idle=poll", Some("idle=poll")),
        (
            "intel_idle",
            "intel_idle.max_cstate=1",
            Some("intel_idle.max_cstate=1"),
        ),
        (
            "intel_idle",
            "intel_idle.max_cstate=10 noidle=poll processor.max_cstate=1 -- idle=poll",
            None,
        ),
        ("acpi_idle", "intel_idle.max_cstate=0", None),
        (
            "acpi_idle",
            "intel_idle.max_cstate=0 processor.max_cstate=1",
            Some("processor.max_cstate=1"),
        ),
    ] {
        let root = FakeRoot::new();
        root.put("proc", &[("cmdline", cmdline)])
            .put(CPUS, &[("cpuidle/current_driver", driver)]);
        let evidence = evidence(&root);
        assert_eq!(
            (evidence.boot_option.as_deref(), evidence.cstates),
            (found, None),
            "{cmdline}"
        );
    }
}

#[test]
fn every_cpus_deepest_state_is_checked_and_its_use_is_recent() {
    let root = FakeRoot::new();
    for (cpu, disable, limit) in [
        (0, "0", "0"),
        (1, "1", "0"),
        (2, "0", "n/a"),
        (3, "0", "20"),
        (4, "0", "900"),
    ] {
        let dir = format!("{CPUS}/cpu{cpu}");
        root.put(
            &dir,
            &[
                ("power/pm_qos_resume_latency_us", limit),
                ("cpuidle/state0/time", "100"),
            ],
        );
        let deepest = [
            ("name", "C2"),
            ("disable", disable),
            ("latency", "800"),
            ("time", "900"),
        ];
        root.put(&format!("{dir}/cpuidle/state1"), &deepest);
    }
    let mut reader = CStateReader::new(root.path());
    let cstates = reader.evidence().cstates.unwrap();
    assert_eq!(
        (cstates.disabled_on, cstates.blocked_on, cstates.residency),
        (1, 2, Some(Share(0.9)))
    );
    root.put(CPUS, &[("cpu0/cpuidle/state0/time", "5000")]);
    assert_eq!(
        reader.evidence().cstates.unwrap().residency,
        Some(Share(0.0))
    );
}

/// Checks that a real server gives no cause for waste, and that all its CPUs are looked at.
fn healthy_server(name: &str, cpus: u32, deepest: &str) -> Option<IdleEvidence> {
    let root = FakeRoot::captured(&format!("pepc/{name}.tar.gz"), 1)?;
    let found = evidence(&root);
    let cstates = found.cstates.as_ref().unwrap();
    assert_eq!(
        (
            cstates.deepest.as_str(),
            cstates.disabled_on,
            cstates.blocked_on
        ),
        (deepest, 0, 0)
    );
    assert_eq!(found.boot_option, None);

    let disable = format!("cpuidle/state{}/disable", cstates.count - 1);
    for (cpu, dir) in sysfs::entries(root.path().join(CPUS)) {
        if dir.join(&disable).exists() {
            root.put(&format!("{CPUS}/{cpu}"), &[(&disable, "1")]);
        }
    }
    assert_eq!(evidence(&root).cstates.unwrap().disabled_on, cpus);
    Some(found)
}

#[test]
fn captured_ice_lake_reaches_c6() {
    let Some(found) = healthy_server("icx2s3", 32, "C6") else {
        return;
    };
    assert_eq!(found.governor.as_deref(), Some("powersave"));
}

#[test]
fn captured_haswell_is_healthy_with_c3_off() {
    healthy_server("hswep0", 56, "C6");
}

#[test]
fn captured_epycs_reach_c2_even_under_the_performance_governor() {
    healthy_server("genoa0", 128, "C2");
    let Some(turin) = healthy_server("turin0", 256, "C2") else {
        return;
    };
    assert_eq!(turin.governor.as_deref(), Some("performance"));
    assert!(turin.cstates.unwrap().residency > Some(Share(0.99)));
}
