//! What the user is looking at.

use strum::VariantArray;

use super::axis::{Axis, Fit};
use super::host_order::Sort;
use super::host_table::HostTable;
use crate::model::grade::Measure;
use crate::model::{Cluster, Finding, HostGroup, HostId, Metric, Pair, RailId};
use crate::units::Share;

/// Zoom stops at about this many hosts, when each cell has room for its figure.
const CLOSEST: usize = 4;
/// With this many readings in a block on average, about one block in fifty has none.
const READINGS_IN_A_BLOCK: f64 = 4.0;
/// Blocks grow for the sake of their readings only while a side has this many.
const FEWEST_BLOCKS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Map,
    Fabric,
    Hosts,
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
    /// The keys, while the list of metrics is open.
    MetricMenu,
    Message(String),
}

#[derive(Clone, Debug)]
pub struct State {
    pub view: View,
    /// The map, the fabric or the hosts: where the other views go back to.
    pub home: View,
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
    /// A cell stands for a pair of leaves or racks.
    pub is_by_group: bool,
    pub sort: Sort,
    pub filter: String,
    pub rows: Axis,
    pub columns: Axis,
    /// As of the last arrangement.
    pub groups: Vec<HostGroup>,
    /// Of the pairs, roughly. It sets the size of the blocks.
    pub measured: Share,
    pub table: HostTable,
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
            home: View::Map,
            scroll: 0,
            footer: Footer::Keys,
            focus: Panel::Map(Metric::Latency),
            full_screen: false,
            measure: Measure::P50,
            rail: None,
            zoom: 0,
            is_by_group: false,
            sort: Sort::Group,
            filter: String::new(),
            rows,
            columns,
            groups: Vec::new(),
            measured: Share(1.0),
            table: HostTable::new(cluster),
            arrangement: 0,
            finding: None,
        }
    }

    pub fn open(&mut self, view: View) {
        self.view = view;
        if let View::Map | View::Fabric | View::Hosts = view {
            self.home = view;
        }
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
            self.plain_measure(metric)
        }
    }

    /// The p50 or the rate: under load, if the chosen measure is.
    pub fn plain_measure(&self, metric: Metric) -> Measure {
        match self.measure.is_under_load() {
            true => Measure::under_load(metric),
            false => Measure::default_for(metric),
        }
    }

    /// How many of an axis's hosts the zoom leaves on the screen.
    fn visible_hosts(&self, axis: &Axis) -> usize {
        let all = axis.hosts().len();
        all.div_ceil(1 << self.zoom).max(CLOSEST).min(all)
    }

    /// Blocks are large enough that nearly all hold a reading. Each zoom halves them.
    fn fit(&self, axis: &Axis, room: usize) -> Fit {
        if self.is_by_group && axis.is_grouped() {
            return axis.fit_groups(room);
        }
        let Share(measured) = self.measured;
        let side = if measured < 1.0 {
            (READINGS_IN_A_BLOCK / measured).sqrt()
        } else {
            1.0
        };
        let visible = self.visible_hosts(axis);
        let least = (side / f64::from(1 << self.zoom)).min((visible / FEWEST_BLOCKS) as f64);
        axis.fit(visible, least, room)
    }

    /// The rows of blocks that any amount of room would get.
    pub fn most_rows(&self) -> usize {
        self.fit(&self.rows, self.rows.hosts().len()).blocks
    }

    pub fn fit_rows(&mut self, room: usize) {
        self.rows.refit(self.fit(&self.rows, room));
    }

    pub fn fit_columns(&mut self, room: usize) {
        self.columns.refit(self.fit(&self.columns, room));
    }

    /// Whether a cell stands for more than one pair.
    pub fn is_folded(&self) -> bool {
        self.rows.is_folded() || self.columns.is_folded()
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

    /// For what can't show all rails at once: the chosen rail, or else the first.
    pub fn one_rail(&self) -> RailId {
        self.rail.unwrap_or(RailId(0))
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

/// Those under load are offered once there is a load.
pub fn measures(cluster: &Cluster) -> Vec<Measure> {
    let is_offered = |measure: &Measure| !measure.is_under_load() || cluster.full_load().is_some();
    Measure::VARIANTS
        .iter()
        .copied()
        .filter(is_offered)
        .collect()
}

/// The value `steps` after `current` in `all`, going round.
pub fn cycle<T: Copy + PartialEq>(all: &[T], current: T, steps: isize) -> T {
    let place = all.iter().position(|&each| each == current).unwrap_or(0);
    all[(place as isize + steps).rem_euclid(all.len() as isize) as usize]
}
