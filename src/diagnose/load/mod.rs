//! What a load shows: which hosts to load, which of them carry too little, and what it leaves open.

mod compare;
mod finding;
mod rail;
pub mod selection;

use std::collections::HashSet;

use itertools::Itertools;

use self::finding::Wording;
use self::rail::{LoadView, RailJudge};
use super::draft::DraftFinding;
use crate::model::expect::HEALTHY_SHARE;
use crate::model::load::{FullLoad, Pattern};
use crate::model::settings::Probes;
use crate::model::{
    Cluster, Culprit, Finding, HostId, Kind, Note, Pair, Sentence, Side, Topic, sentence,
};
use crate::text::counted;
use crate::units::Share;

#[derive(Debug, Default)]
pub struct LoadDiagnosis {
    /// In the plan's order.
    rails: Vec<RailJudge>,
    drafts: Vec<DraftFinding>,
}

impl LoadDiagnosis {
    /// After a step of this pattern or, with none, at the end.
    pub fn review(&mut self, cluster: &Cluster, pattern: Option<Pattern>) {
        let Some(whole) = cluster.any_load() else {
            return;
        };
        if self.rails.is_empty() {
            self.rails = views(cluster, whole).map(RailJudge::new).collect();
        }
        self.drafts.clear();
        for (view, judge) in views(cluster, whole).zip(&mut self.rails) {
            judge.review(view, pattern);
            self.drafts.extend(Wording { view, whole }.drafts(judge));
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.drafts.iter().map(|draft| &draft.finding)
    }

    /// Adds the findings that none of `drafts` explains.
    pub fn add_findings(&self, drafts: &mut Vec<DraftFinding>) {
        let is_news = |own: &&DraftFinding| {
            !(drafts.iter()).any(|other| explains(&other.finding, &own.finding))
        };
        let news = self.drafts.iter().filter(is_news).cloned().collect_vec();
        drafts.extend(news);
    }

    /// Rails on which all hosts are much slower under load, which may be their design.
    pub fn notes(&self, cluster: &Cluster) -> Vec<Note> {
        let views = cluster
            .full_load()
            .into_iter()
            .flat_map(|it| views(cluster, it));
        let note = |(view, judge): (LoadView<'_>, &RailJudge)| {
            let level = judge.host_level.filter(|&level| level < HEALTHY_SHARE)?;
            let port = &cluster[view.plan.rail].layout.port_name;
            let text = format!(
                "under load, hosts on {port} reach {} of their quiet rate: a limit in the hosts, such as the CPU or a shared PCIe link, or in their switch; --expect-bandwidth makes this a finding, unless it is the CPU",
                Share(level)
            );
            Some(Note::new(Topic::Bandwidth, text))
        };
        views.zip(&self.rails).filter_map(note).collect()
    }
}

fn views<'a>(cluster: &'a Cluster, whole: &'a FullLoad) -> impl Iterator<Item = LoadView<'a>> {
    whole.each_rail().map(move |(plan, load)| LoadView {
        cluster,
        plan,
        load,
    })
}

/// Whether `other` is the cause of a low capacity.
fn explains(other: &Finding, low: &Finding) -> bool {
    use Kind::{Latency, Miscabled, Regression, SlowFabric, Untested};
    if matches!(other.kind, Miscabled | Untested)
        || other.concerns_power()
        || other.rail.is_some_and(|rail| Some(rail) != low.rail)
    {
        return false;
    }
    let hosts: HashSet<_> = other.hosts.iter().collect();
    let named = low.hosts.iter().filter(|host| hosts.contains(host)).count();
    match (&other.culprit, &low.culprit) {
        (Culprit::Pair(_), _) => false,
        (Culprit::Host, _) => 2 * named >= low.hosts.len(),
        // These slow all hosts alike, where loss or a link that is down hits some harder.
        (Culprit::Rail, Culprit::Host) => !matches!(other.kind, SlowFabric | Latency | Regression),
        // Uplinks don't limit a host among its neighbours.
        (_, Culprit::Host) => false,
        _ => named > 0 || other.hosts.is_empty(),
    }
}

/// How many pairs have had a transfer fail that none of `drafts` accounts for, and a note on them.
pub fn unexplained_failures(cluster: &Cluster, drafts: &[DraftFinding]) -> Option<(usize, Note)> {
    let load = cluster.full_load().filter(|load| !load.failed.is_empty())?;
    let of_network = drafts.iter().filter(|it| !it.finding.concerns_power());
    let named: HashSet<_> = of_network.flat_map(|it| &it.finding.hosts).collect();
    let is_open = |pair: &&Pair| !pair.hosts().iter().any(|host| named.contains(host));
    let open = load.failed.iter().filter(is_open).collect_vec();
    let text = sentence![
        format!(
            "why transfers of {} failed under load, such as ",
            counted(open.len(), "pair")
        ),
        cluster.pair_named(**open.first()?),
        ": ",
        Sentence::private(load.error.as_deref().unwrap_or("no answer"))
    ];
    Some((open.len(), Note::new(Topic::Unexplained, text)))
}

pub fn not_tested(cluster: &Cluster, has_hit_cap: bool) -> Vec<Note> {
    let settings = cluster.settings();
    let texts = match (settings.load, cluster.full_load()) {
        _ if settings.probes != Probes::All || cluster.rails().is_empty() => Vec::new(),
        (None, _) => vec!["full load, with all hosts at once: see `check --load`".into()],
        (Some(_), None) if has_hit_cap => vec!["full load: --max-traffic leaves too little".into()],
        (Some(_), None) => Vec::new(),
        (Some(asked), Some(load)) => {
            let is_shortened = has_hit_cap && !load.is_running && load.elapsed() < asked;
            let rest = is_shortened.then(|| {
                let seconds = load.elapsed().as_secs();
                format!("full load beyond {seconds} s: --max-traffic was reached").into()
            });
            rest.into_iter().chain(gaps(cluster, load)).collect()
        }
    };
    let notes = texts.into_iter();
    notes.map(|text| Note::new(Topic::Run, text)).collect()
}

fn gaps(cluster: &Cluster, load: &FullLoad) -> Vec<Sentence> {
    let figures = |host| {
        Side::BOTH
            .into_iter()
            .flat_map(move |side| load.host_figures(host, side))
    };
    let hosts_with = |test: &dyn Fn(HostId) -> bool| {
        let hosts = cluster.host_ids().filter(|&host| test(host)).collect_vec();
        (!hosts.is_empty()).then(|| cluster.hosts_named(&hosts))
    };
    let is_on_a_rail =
        |host| (cluster.rails().iter()).any(|it| !it.layout.attachments(host).is_empty());
    let left_out = hosts_with(&|host| {
        // The first figures take a few steps, but who has no part is known from the start.
        let is_to_come =
            load.is_running && (load.each_rail()).any(|(_, rail)| rail.place_of(host).is_some());
        let has_no_figure = !is_to_come && figures(host).all(|figure| figure.is_none());
        cluster[host].is_up() && is_on_a_rail(host) && has_no_figure
    });
    let cpu_bound =
        hosts_with(&|host| figures(host).any(|figure| figure.is_some_and(|it| it.cpu_bound)));
    let ungrouped = load.plan.rails.iter().filter(|rail| rail.groups.is_empty());
    let ungrouped = ungrouped
        .map(|rail| &cluster[rail.rail].layout.port_name)
        .join(", ");
    let gaps = [
        left_out.map(|hosts| sentence!["full load on ", hosts, ": no usable link, or busy, which also leaves their racks' uplinks out (see --force-load)"]),
        cpu_bound.map(|hosts| sentence!["the capacity of ", hosts, ": the CPU was the limit, so the figures under load are lower bounds"]),
        (!ungrouped.is_empty()).then(|| format!("the capacity of each rack's uplinks on {ungrouped}: fewer than two racks or leaves are known; give racks in hosts.yaml, or --topology").into()),
    ];
    gaps.into_iter().flatten().collect()
}
