//! The cluster as Prometheus metrics: by host, by port and by finding, in base units.

mod exposition;
mod families;
mod probes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use self::exposition::{Exposition, Labels};
use self::families as family;
use crate::model::port::Port;
use crate::model::summary::{PowerTotal, wasted_kwh_a_year, wasted_power};
use crate::model::{Cluster, Host, HostState};
use crate::units::BitsPerSec;
use crate::wire::facts::PortKind;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(cluster: &Cluster) -> String {
    let (mut out, none) = (Exposition::default(), Labels::default());
    let started = cluster
        .started()
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok();
    out.add(
        family::BUILD,
        &none.and("version", env!("CARGO_PKG_VERSION")),
        1.0,
    );
    out.add(
        family::START,
        &none,
        started.map(|since| since.as_secs() as f64),
    );
    out.add(family::TRAFFIC, &none, cluster.traffic().0 as f64);
    for host in cluster.hosts() {
        expose_host(&mut out, host);
    }
    for rail in cluster.rail_ids() {
        probes::expose(&mut out, cluster, rail);
    }
    expose_power_totals(&mut out, cluster);
    expose_findings(&mut out, cluster);
    let incomplete = cluster.why_incomplete();
    out.add(family::COMPLETE, &none, f64::from(incomplete.is_empty()));
    for reason in incomplete {
        out.add(family::INCOMPLETE, &none.and("reason", reason.name()), 1.0);
    }
    out.into_text()
}

fn expose_host(out: &mut Exposition, host: &Host) {
    let labels = host_labels(host);
    let rack = host.spec.rack.as_deref().unwrap_or_default();
    let kernel = host.facts.as_ref().map_or("", |facts| &facts.kernel);
    out.add(
        family::HOST,
        &labels.and("rack", rack).and("kernel", kernel),
        1.0,
    );
    if host.state != HostState::Connecting && !host.is_alias() {
        out.add(family::HOST_UP, &labels, f64::from(host.is_up()));
    }
    let power = &host.power;
    if let Some((watts, scope)) = power.watts().zip(power.scope()) {
        out.add(
            family::POWER,
            &labels.and("scope", &scope.to_string()),
            watts.0,
        );
        out.add(
            family::POWER_PARTIAL,
            &labels,
            f64::from(power.is_partial()),
        );
    }
    if !host.is_up() {
        return;
    }
    out.add(family::HOST_BUSY, &labels, f64::from(host.busy.is_some()));
    if let Some((watts, idle)) = power.idle_watts().zip(power.idle.as_ref()) {
        out.add(
            family::IDLE_POWER,
            &labels.and("scope", &idle.scope.to_string()),
            watts.0,
        );
    }
    for gpu in host.power.gpus() {
        let labels = labels.and("pci", &gpu.bus_id).and("model", &gpu.name);
        out.add(family::GPU_POWER, &labels, gpu.watts.map(|watts| watts.0));
    }
    for port in host
        .ports
        .iter()
        .filter(|port| port.facts.kind != PortKind::Loopback)
    {
        expose_port(out, &labels.and("port", &port.facts.name), port);
    }
}

fn expose_power_totals(out: &mut Exposition, cluster: &Cluster) {
    let none = Labels::default();
    let scoped = |total: PowerTotal| none.and("scope", &total.scope.to_string());
    for total in PowerTotal::of_idle(cluster) {
        out.add(family::IDLE_HOSTS_POWER, &scoped(total), total.watts.0);
    }
    for (rack, total) in PowerTotal::of_racks(cluster) {
        out.add(
            family::RACK_POWER,
            &scoped(total).and("rack", rack),
            total.watts.0,
        );
    }
    for (host, excess) in cluster
        .verdict()
        .active()
        .flat_map(|seen| seen.finding.excesses())
    {
        out.add(family::EXCESS_POWER, &host_labels(&cluster[host]), excess.0);
    }
    if let Some(watts) = wasted_power(cluster) {
        let (kwh, price) = (wasted_kwh_a_year(watts), &cluster.settings().price_per_kwh);
        out.add(family::WASTED_POWER, &none, watts.0);
        out.add(family::WASTED_ENERGY, &none, kwh);
        out.add(
            family::WASTED_COST,
            &none,
            price.as_ref().map(|it| it.amount(kwh)),
        );
    }
}

fn expose_port(out: &mut Exposition, labels: &Labels, port: &Port) {
    out.add(family::PORT_UP, labels, f64::from(port.facts.link.up));
    out.add(
        family::PORT_SPEED,
        labels,
        port.facts.link.speed.map(bytes_per_second),
    );
    out.add(family::PORT_FLAPS, labels, f64::from(port.outages.flaps));
    if let Some(load) = port.load {
        for (direction, rate) in [("out", load.sending), ("in", load.receiving)] {
            out.add(
                family::PORT_LOAD,
                &labels.and("direction", direction),
                bytes_per_second(rate),
            );
        }
    }
    for history in port
        .counters
        .iter()
        .filter(|history| !history.is_saturated())
    {
        let labels = labels.and("counter", &history.counter.to_string());
        out.add(family::PORT_EVENTS, &labels, history.risen as f64);
    }
}

/// All the findings that name one culprit in one way, such as two slow links of one host.
#[derive(Default)]
struct CulpritSeries {
    is_active: bool,
    count: f64,
}

/// A series for each culprit, so that an alert stays the same one while a finding's hosts change.
fn expose_findings(out: &mut Exposition, cluster: &Cluster) {
    let mut series = BTreeMap::<Labels, CulpritSeries>::new();
    for seen in &cluster.verdict().findings {
        let finding = &seen.finding;
        let direction = finding.direction.map(|direction| direction.to_string());
        // Parallel cables have the same labels, and their finding counts once.
        let mut all_labels = BTreeSet::new();
        for part in super::faulty_parts(finding) {
            let culprit = (part.host)
                .map(|host| host_labels(&cluster[host]))
                .unwrap_or_default()
                .and("switch", part.switch.unwrap_or_default())
                .and("peer", part.peer.unwrap_or_default());
            let labels = culprit
                .and("kind", &finding.kind.to_string())
                .and("port", part.port.map_or("", |port| &port.name))
                .and(
                    "network",
                    super::network(cluster, finding).unwrap_or_default(),
                )
                .and("direction", direction.as_deref().unwrap_or_default());
            all_labels.insert(labels);
        }
        for labels in all_labels {
            let entry = series.entry(labels).or_default();
            entry.is_active |= seen.is_active();
            entry.count += f64::from(seen.count);
        }
    }
    out.add(
        family::FINDINGS,
        &Labels::default(),
        cluster.verdict().active().count() as f64,
    );
    for (labels, entry) in series {
        out.add(family::FINDING_ACTIVE, &labels, f64::from(entry.is_active));
        out.add(family::FINDING_COUNT, &labels, entry.count);
    }
}

fn host_labels(host: &Host) -> Labels {
    Labels::default().and("host", &host.spec.name)
}

fn bytes_per_second(rate: BitsPerSec) -> f64 {
    rate.0 as f64 / 8.0
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::model::fixture::{self, seconds};
    use crate::model::{Change, Finding, HostId, Kind};
    use crate::units::Watts;
    use crate::wire::power::{Draw, PowerSample, PowerScope};

    fn samples(cluster: &Cluster) -> Vec<String> {
        let text = render(cluster);
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(Into::into)
            .collect()
    }

    #[test]
    fn figures_are_in_base_units() {
        let samples = samples(&fixture::cluster(4));
        let port = r#"host="n3",port="fab0",network="10.2.0.0/16""#;
        for expected in [
            r#"fabtop_host_power_watts{host="n2",scope="cpu+dram"} 141"#.into(),
            r#"fabtop_port_speed_bytes_per_second{host="n1",port="fab0"} 25000000"#.into(),
            format!("fabtop_port_round_trip_seconds{{{port}}} 0.000021"),
            format!(r#"fabtop_port_burst_rate_bytes_per_second{{{port},direction="out"}} 5968750"#),
            format!(r#"fabtop_port_burst_rate_bytes_per_second{{{port},direction="in"}} 23875000"#),
            format!(r#"fabtop_port_peers{{{port},state="ok"}} 3"#),
            r#"fabtop_finding_active{host="n3",kind="slow_host",port="fab0",network="10.2.0.0/16",direction="out"} 1"#.into(),
        ] {
            assert!(samples.contains(&expected), "no {expected} in {samples:#?}");
        }
    }

    #[test]
    fn what_is_unknown_or_old_has_no_sample() {
        assert!(!render(&fixture::empty(2)).contains("host_up"));
        let mut cluster = fixture::cluster(4);
        let (host, reason) = (HostId(1), "it fell silent".into());
        cluster.apply(&Change::Down { host, reason }, seconds(2));
        let of_lost_host = samples(&cluster)
            .into_iter()
            .filter(|line| line.contains("\"n2\""));
        assert_eq!(
            of_lost_host.collect_vec(),
            [
                r#"fabtop_host_info{host="n2",rack="r1"} 1"#,
                r#"fabtop_host_up{host="n2"} 0"#
            ]
        );
        assert!(!render(&cluster).contains(r#"watts{host="n1""#));
    }

    /// n2 and n3 have whole figures of two scopes, and n4 a partial one.
    fn mixed_power() -> Cluster {
        let mut cluster = fixture::cluster(4);
        for (host, scope, caveat) in [
            (1, PowerScope::Cpu, None),
            (2, PowerScope::Node, None),
            (3, PowerScope::Cpu, Some("no GPU")),
        ] {
            let sample = Box::new(PowerSample {
                draw: Draw::Known {
                    watts: Watts(100.0 * f64::from(host)),
                    scope,
                },
                caveat: caveat.map(Into::into),
                ..PowerSample::default()
            });
            let host = HostId(host);
            cluster.hosts_mut()[host.index()].spec.rack = Some("r1".into());
            cluster.apply(&Change::Power { host, sample }, seconds(2));
        }
        cluster
    }

    #[test]
    fn partial_power_is_marked() {
        let mut marks = samples(&mixed_power());
        marks.retain(|line| line.starts_with("fabtop_host_power_partial"));
        let mark = |(host, value)| format!(r#"fabtop_host_power_partial{{host="{host}"}} {value}"#);
        assert_eq!(marks, [("n2", 0), ("n3", 0), ("n4", 1)].map(mark));
    }

    #[test]
    fn a_racks_total_has_only_whole_figures_of_one_scope() {
        let mut totals = samples(&mixed_power());
        totals.retain(|line| line.starts_with("fabtop_rack_power_watts"));
        let total = |(scope, watts)| {
            format!(r#"fabtop_rack_power_watts{{scope="{scope}",rack="r1"}} {watts}"#)
        };
        assert_eq!(totals, [("node", 200), ("cpu", 100)].map(total));
    }

    #[test]
    fn hosts_that_share_a_finding_each_have_their_own_excess() {
        let mut cluster = fixture::cluster(4);
        cluster.settings_mut().price_per_kwh = "0.5".parse().ok();
        cluster.verdict_mut().findings[0].finding = Finding {
            excess_watts: Some(Watts(300.0)),
            excess_by_host: vec![Some(Watts(100.0)), None, Some(Watts(200.0))],
            ..Finding::new(Kind::IdlePower, HostId::all(3).collect(), "", "")
        };
        let mut samples = samples(&cluster);
        samples.retain(|line| line.contains("excess") || line.contains("wasted"));
        let expected = [
            r#"fabtop_finding_excess_watts{host="n1"} 100"#,
            r#"fabtop_finding_excess_watts{host="n3"} 200"#,
            "fabtop_wasted_power_watts 300",
            "fabtop_wasted_yearly_cost 1315",
            "fabtop_wasted_yearly_kwh 2630",
        ];
        assert_eq!(samples, expected);
    }

    #[test]
    fn series_grow_with_hosts_and_not_with_pairs() {
        let [small, middle, large] = [8, 16, 24].map(|size| samples(&fixture::cluster(size)).len());
        assert_eq!(large - middle, middle - small);
    }

    #[test]
    fn findings_with_one_culprit_share_a_series() {
        let mut cluster = fixture::cluster(4);
        cluster.verdict_mut().findings[0].cleared = Some(seconds(2));
        cluster
            .verdict_mut()
            .findings
            .insert(0, fixture::slow_host());
        let samples = samples(&cluster);
        let values = samples
            .iter()
            .filter(|line| line.starts_with("fabtop_finding_"));
        let values = values.map(|line| line.rsplit_once(' ').unwrap().1);
        assert_eq!(values.collect_vec(), ["1", "2"]);
    }

    #[test]
    fn a_cable_or_switch_has_one_series_and_the_hosts_behind_it_have_none() {
        let (mut cluster, mut parallel) = (fixture::cluster(4), fixture::slow_cable());
        parallel.finding.cables.extend_from_within(..);
        cluster.verdict_mut().findings = vec![parallel, fixture::lossy_spine()];
        let mut samples = samples(&cluster);
        samples.retain(|line| line.starts_with("fabtop_finding_"));
        let labels = [
            r#"switch="leaf2",peer="spine3",kind="slow_uplink",network="10.2.0.0/16""#,
            r#"switch="spine1",kind="loss",network="10.2.0.0/16""#,
        ];
        let expected = ["active", "occurrences_total"]
            .map(|name| labels.map(|labels| format!("fabtop_finding_{name}{{{labels}}} 1")));
        assert_eq!(samples, expected.as_flattened());
    }

    #[test]
    fn the_manual_lists_every_metric() {
        let manual = include_str!("../../../docs/metrics.md");
        for exposition::Family(name, _) in family::ALL {
            assert!(manual.contains(&format!("`fabtop_{name}`")), "{name}");
        }
    }
}
