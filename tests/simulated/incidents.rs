//! Plays each file of `tests/scenarios` with several seeds.

use std::collections::BTreeMap;
use std::{fs, thread};

use fabtop::model::{Baseline, BaselinePair, Cluster, HostId};
use fabtop::sim::{Fault, Setup, Site};
use fabtop::survey::Mode;
use fabtop::units::BitsPerSec;
use serde::Deserialize;

use crate::retests::has_unexplained_readings;
use crate::{check, end, lines, second, start};

const SEEDS: [u64; 3] = [0, 1, 2];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Incident {
    site: Site,
    #[serde(default)]
    faults: Vec<Fault>,
    expect_mbps: Option<u64>,
    /// Hosts with a configured rate of their own.
    #[serde(default)]
    host_mbps: BTreeMap<usize, u64>,
    /// Compare with a check of the same site without its faults.
    #[serde(default)]
    baseline: bool,
    /// For a live run: the findings that stand at these seconds. Without it, the run is a check.
    #[serde(default)]
    at_second: BTreeMap<u32, Vec<String>>,
    /// All findings of the run, cleared ones too.
    findings: Vec<String>,
    /// Words that the verdict must have somewhere.
    #[serde(default)]
    says: Vec<String>,
    /// Words that the verdict must not have anywhere.
    #[serde(default)]
    never_says: Vec<String>,
}

impl Incident {
    fn play(&self, seed: u64) -> Result<(), String> {
        let mut setup = Setup::new(self.site.clone(), self.faults.clone(), seed);
        setup.settings.expect_bandwidth = self.expect_mbps.map(BitsPerSec::from_mbps);
        for (host, mbps) in &self.host_mbps {
            setup.hosts[host - 1].expect_bandwidth = Some(BitsPerSec::from_mbps(*mbps));
        }
        if self.baseline {
            let (healthy, _) = check(Setup::new(self.site.clone(), Vec::new(), !seed));
            setup.settings.baseline = Some(baseline_of(&healthy));
        }
        let cluster = if self.at_second.is_empty() {
            check(setup).0
        } else {
            self.watch(setup)?
        };
        let verdict = format!("{:#?}", cluster.verdict());
        compare(
            &self.findings,
            lines(&cluster, cluster.verdict().findings.iter()),
        )?;
        if has_unexplained_readings(&cluster) {
            return Err(format!("bad readings are left unexplained in {verdict}"));
        }
        if let Some(words) = self
            .never_says
            .iter()
            .find(|words| verdict.contains(*words))
        {
            return Err(format!("\"{words}\" in {verdict}"));
        }
        match self.says.iter().find(|words| !verdict.contains(*words)) {
            Some(words) => Err(format!("no \"{words}\" in {verdict}")),
            None => Ok(()),
        }
    }

    fn watch(&self, setup: Setup) -> Result<Cluster, String> {
        let mut simulation = start(setup, Mode::Watch(None));
        for (&moment, expected) in &self.at_second {
            simulation.run_until(second(moment.into())).unwrap();
            let cluster = simulation.survey().cluster();
            compare(expected, lines(cluster, cluster.verdict().active()))
                .map_err(|error| format!("at {moment} s: {error}"))?;
        }
        Ok(end(simulation))
    }
}

fn compare(expected: &[String], found: Vec<String>) -> Result<(), String> {
    let mut expected = expected.to_vec();
    expected.sort();
    if found == expected {
        Ok(())
    } else {
        Err(format!("expected {expected:?}, found {found:?}"))
    }
}

fn baseline_of(cluster: &Cluster) -> Baseline {
    let pairs = cluster.rails().iter().flat_map(|rail| {
        rail.matrix.iter().map(|(pair, cell)| BaselinePair {
            pair,
            network: rail.layout.network.clone(),
            from_port: rail
                .layout
                .attachments(HostId(0))
                .first()
                .map(|own| own.port.clone()),
            transport: rail.layout.transport,
            rate: cell.bandwidth.measured().map(|bandwidth| bandwidth.rate()),
            p50: cell.latency.measured().map(|latency| latency.p50()),
        })
    });
    pairs.collect::<Vec<_>>().into()
}

#[test]
fn each_incident_ends_as_its_file_says() {
    let mut failures = Vec::new();
    let mut played = 0;
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios")).unwrap() {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let yaml = serde_yaml::Deserializer::from_str(&text);
        let incident: Incident =
            serde_yaml::with::singleton_map_recursive::deserialize(yaml).unwrap();
        let incident = &incident;
        thread::scope(|scope| {
            for (seed, play) in SEEDS.map(|seed| (seed, scope.spawn(move || incident.play(seed)))) {
                played += 1;
                let error = play.join().unwrap().err();
                failures
                    .extend(error.map(|error| format!("{}, seed {seed}: {error}", path.display())));
            }
        });
    }
    assert!(played > 0 && failures.is_empty(), "{}", failures.join("\n"));
}
