//! What the user is looking at.

use super::axis::Axis;
use super::host_order::Sort;
use crate::model::grade::Measure;
use crate::model::{Cluster, Finding, HostId, Metric, Pair, RailId};

/// Zoom stops at about this many hosts, when each cell has room for its figure.
const CLOSEST: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Map,
    Pair(RailId, Pair),
    Host(HostId),
    Verdict,
    Log,
    Help,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Panel {
    Map(Metric),
    Power,
}

impl Panel {
    pub const ALL: [Self; 3] = [
        Self::Map(Metric::Latency),
        Self::Map(Metric::Bandwidth),
        Self::Power,
    ];
}

/// What the last line shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Footer {
    Keys,
    /// The filter, while it is typed.
    Prompt,
    Message(String),
}

#[derive(Clone, Debug)]
pub struct State {
    pub view: View,
    /// The lines that a view of text has scrolled by.
    pub scroll: usize,
    pub footer: Footer,
    pub focus: Panel,
    pub full_screen: bool,
    pub measure: Measure,
    /// With none, each cell shows its worst rail.
    pub rail: Option<RailId>,
    /// How many times the hosts in sight have been halved.
    pub zoom: u32,
    pub sort: Sort,
    pub filter: String,
    pub rows: Axis,
    pub columns: Axis,
    /// Counts the changes to the order of the axes.
    pub arrangement: u64,
    /// The one that the cursor last went to.
    pub finding: Option<Finding>,
}

impl State {
    pub fn new(cluster: &Cluster) -> Self {
        let rows = Axis::new(cluster.host_ids().collect(), cluster.hosts().len());
        let mut columns = rows.clone();
        columns.step_hosts(1);
        Self {
            view: View::Map,
            scroll: 0,
            footer: Footer::Keys,
            focus: Panel::Map(Metric::Latency),
            full_screen: false,
            measure: Measure::P50,
            rail: None,
            zoom: 0,
            sort: Sort::Listed,
            filter: String::new(),
            rows,
            columns,
            arrangement: 0,
            finding: None,
        }
    }

    pub fn open(&mut self, view: View) {
        self.view = view;
        self.scroll = 0;
    }

    pub fn choose(&mut self, measure: Measure) {
        self.measure = measure;
        self.focus = Panel::Map(measure.metric());
    }

    /// What one of the two heatmaps shows.
    pub fn measure_of(&self, metric: Metric) -> Measure {
        if self.measure.metric() == metric {
            self.measure
        } else {
            Measure::default_for(metric)
        }
    }

    /// How many of an axis's hosts the zoom leaves on the screen.
    pub fn visible_hosts(&self, axis: &Axis) -> usize {
        let all = axis.hosts().len();
        all.div_ceil(1 << self.zoom).max(CLOSEST).min(all)
    }

    /// Whether a cell stands for more than one pair.
    pub fn is_folded(&self) -> bool {
        let axes = [&self.rows, &self.columns];
        axes.iter()
            .any(|axis| axis.window().fit.hosts_per_block > 1)
    }

    pub fn can_zoom_in(&self) -> bool {
        self.visible_hosts(&self.columns) > CLOSEST
    }

    pub fn go_to(&mut self, pair: Pair) {
        self.rows.go_to(pair.from);
        self.columns.go_to(pair.to);
    }

    pub fn cursor(&self) -> Option<Pair> {
        Some(Pair::new(self.rows.cursor()?, self.columns.cursor()?))
    }

    /// Whether `finding` is the chosen one, though its figures may have moved since.
    pub fn has_chosen(&self, finding: &Finding) -> bool {
        self.finding.as_ref().is_some_and(|chosen| {
            (chosen.kind, chosen.rail, &chosen.hosts)
                == (finding.kind, finding.rail, &finding.hosts)
                && (&chosen.switches, &chosen.cables) == (&finding.switches, &finding.cables)
        })
    }

    /// Lets go of rails that the cluster no longer has, as after a seek to the start.
    pub fn drop_missing_rails(&mut self, cluster: &Cluster) {
        let lost = |rail: RailId| rail.index() >= cluster.rails().len();
        self.rail.take_if(|rail| lost(*rail));
        if matches!(self.view, View::Pair(rail, _) if lost(rail)) {
            self.open(View::Map);
        }
    }
}

/// The value `steps` after `current` in `all`, going round.
pub fn cycle<T: Copy + PartialEq>(all: &[T], current: T, steps: isize) -> T {
    let place = all.iter().position(|&each| each == current).unwrap_or(0);
    all[(place as isize + steps).rem_euclid(all.len() as isize) as usize]
}
