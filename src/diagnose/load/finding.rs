//! The wording of `low_capacity`.

use itertools::Itertools;

use super::compare::{Basis, Shortfall, Shortfalls};
use super::rail::{LoadView, RailJudge};
use crate::diagnose::draft::{DraftFinding, below_expected};
use crate::model::load::FullLoad;
use crate::model::{Culprit, CulpritPort, Direction, Finding, HostId, Kind, Sentence, sentence};
use crate::units::median_by;

/// With this share of a rail's hosts or groups short, the fault is the rail's.
const MOST: f64 = 0.75;

/// A shortfall, by side.
type Sides<'a> = [Option<&'a Shortfall>; 2];

pub struct Wording<'a> {
    pub view: LoadView<'a>,
    pub whole: &'a FullLoad,
}

impl Wording<'_> {
    pub fn drafts(&self, judge: &RailJudge) -> Vec<DraftFinding> {
        let plan = self.view.plan;
        let mut drafts = self.of_hosts(&judge.hosts);
        // A host that has only just slowed down still counts as fast in its group's readings.
        let groups = judge.groups.places().filter(|&group| {
            let hosts = plan.groups[group].hosts.iter();
            let places = hosts.filter_map(|&host| self.view.load.place_of(host));
            let of_hosts: f64 = places.map(|place| deficit(judge.hosts.of(place))).sum();
            of_hosts == 0.0 || 2.0 * of_hosts < deficit(judge.groups.of(group))
        });
        drafts.extend(self.of_groups(&judge.groups, groups.collect()));
        if drafts.is_empty() {
            drafts.extend(self.of_bisection(judge.halves.of(0)));
        }
        drafts
    }

    fn of_hosts(&self, shortfalls: &Shortfalls) -> Vec<DraftFinding> {
        let LoadView { cluster, plan, .. } = self.view;
        let (own, shared, is_most) =
            split(shortfalls, shortfalls.places().collect(), plan.hosts.len());
        let alone = own.into_iter().filter_map(|place| {
            let host = plan.hosts[place];
            let (name, sides) = (cluster.host_named(host), shortfalls.of(place));
            let advice = "check the cable, the transceivers and their temperature (`ethtool -m`, `mlxlink`), the NIC's PCIe link, and any rate limit";
            let mut draft = self.draft(name, vec![host], sides, "", advice)?;
            draft.finding.ports = CulpritPort::on_rail(cluster, plan.rail, host);
            draft.shortfall = Some(self.figures(sides, "")?);
            Some(draft)
        });
        let hosts = shared.iter().map(|&place| plan.hosts[place]).sorted();
        let hosts = hosts.collect_vec();
        let name = sentence!["each of ", cluster.hosts_named(&hosts)];
        let advice = "check what these hosts share: their switch, its temperature and its rate limits, and the NICs' settings";
        let together = self.draft(name, hosts, typical(shortfalls, &shared), "", advice);
        alone
            .chain(together.map(|draft| with_culprit(draft, is_most, None)))
            .collect()
    }

    fn of_groups(&self, shortfalls: &Shortfalls, places: Vec<usize>) -> Vec<DraftFinding> {
        const VIA: &str = " over its uplinks";
        let LoadView { cluster, plan, .. } = self.view;
        let (own, shared, is_most) = split(shortfalls, places, plan.groups.len());
        let advice =
            "check that all uplinks are up, at full speed, and in the switch's LAG or ECMP group";
        let alone = own.into_iter().filter_map(|place| {
            let (group, sides) = (&plan.groups[place], shortfalls.of(place));
            let draft = self.draft(
                cluster.group_named(group.rack.as_deref(), &group.hosts),
                group.hosts.clone(),
                sides,
                VIA,
                advice,
            )?;
            Some(with_culprit(draft, false, group.rack.clone()))
        });
        let hosts = shared.iter().flat_map(|&place| &plan.groups[place].hosts);
        let hosts = hosts.copied().sorted().collect_vec();
        let name = sentence!["each rack or leaf of ", cluster.hosts_named(&hosts)];
        let advice = "count the uplinks against the design, and check the spines, and that the switches hash flows by their ports";
        let together = self.draft(name, hosts, typical(shortfalls, &shared), VIA, advice);
        alone
            .chain(together.map(|draft| with_culprit(draft, is_most, None)))
            .collect()
    }

    fn of_bisection(&self, sides: Sides<'_>) -> Option<DraftFinding> {
        let hosts = self.view.plan.hosts.iter().copied().sorted().collect();
        let advice = "check the links between the switches, from the top tier down, and count them against the design";
        let name = "one half of the hosts".into();
        let mut draft = self.draft(name, hosts, sides, " to the other", advice)?;
        draft.finding.direction = None;
        Some(with_culprit(draft, true, None))
    }

    /// `None` if neither side is short.
    fn draft(
        &self,
        name: Sentence,
        hosts: Vec<HostId>,
        sides: Sides<'_>,
        via: &str,
        advice: &str,
    ) -> Option<DraftFinding> {
        let LoadView { cluster, plan, .. } = self.view;
        let worst = worst(sides)?;
        let summary = name + cluster.on_rail(plan.rail) + self.figures(sides, via)?;
        let expected = worst.expected.rate;
        let basis = match worst.expected.basis {
            Basis::Peers if worst.is_own => format!("its peers carry {expected}"),
            Basis::Peers => format!("healthy ones carry {expected}, or did so earlier"),
            Basis::Design => format!("the configured rate or oversubscription asks for {expected}"),
            Basis::Baseline => format!("the baseline has {expected}"),
        };
        let mut evidence = vec![format!("{basis}; the tolerance is {}", worst.tolerance)];
        let with_partners =
            "confirmed in several steps in a row, with partners that are fine with others";
        evidence.extend(worst.is_own.then(|| with_partners.to_owned()));
        let error = self.whole.error.as_ref().filter(|_| worst.rate.0 == 0);
        evidence.extend(error.map(|error| format!("a transfer failed: {error}")));
        let finding = Finding {
            direction: Direction::of_sides(sides.map(|side| side.is_some())),
            rail: Some(plan.rail),
            evidence,
            ..Finding::new(Kind::LowCapacity, hosts, summary, advice)
        };
        Some(DraftFinding {
            is_provisional: true,
            ..DraftFinding::own(finding)
        })
    }

    /// ` sends at 47 Mb/s under load, 50% below the expected 94 Mb/s, from 10 s into the load`
    fn figures(&self, sides: Sides<'_>, via: &str) -> Option<String> {
        let worst = worst(sides)?;
        let onset = worst.onset.zip(self.whole.started()).map(|(onset, start)| {
            let seconds = onset.since(start).as_secs_f64();
            format!(", from about {seconds:.0} s into the load")
        });
        let onset = onset.unwrap_or_default();
        if worst.rate.0 == 0 {
            return Some(format!(" has transfers{via} that fail under load{onset}"));
        }
        let rates = sides.map(|side| Some(side?.rate));
        Some(below_expected(rates, &format!("{via} under load"), worst.expected.rate)? + &onset)
    }
}

fn worst(sides: Sides<'_>) -> Option<&Shortfall> {
    sides.into_iter().flatten().min_by_key(|side| side.rate)
}

fn deficit(sides: Sides<'_>) -> f64 {
    worst(sides).map_or(0.0, |it| it.expected.rate.0 as f64 - it.rate.0 as f64)
}

/// The places that are at fault themselves, the others, and whether those are most of `all`.
fn split(
    shortfalls: &Shortfalls,
    places: Vec<usize>,
    all: usize,
) -> (Vec<usize>, Vec<usize>, bool) {
    let is_most = places.len() > 1 && places.len() as f64 > MOST * all as f64;
    let is_own =
        |&place: &usize| !is_most && shortfalls.of(place).iter().flatten().any(|it| it.is_own);
    let (own, shared) = places.into_iter().partition(is_own);
    (own, shared, is_most)
}

fn typical<'a>(shortfalls: &'a Shortfalls, places: &[usize]) -> Sides<'a> {
    [0, 1].map(|side| {
        let own = places.iter().filter_map(|&it| shortfalls.of(it)[side]);
        median_by(own, |a, b| a.rate.cmp(&b.rate))
    })
}

fn with_culprit(mut draft: DraftFinding, is_rail: bool, rack: Option<String>) -> DraftFinding {
    draft.finding.culprit = match is_rail {
        true => Culprit::Rail,
        false => Culprit::Group { rack },
    };
    draft
}
