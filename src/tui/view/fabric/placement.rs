//! Where the boxes of the switches go.

use std::collections::HashMap;

use itertools::Itertools;
use ratatui::layout::Rect;

use super::tiers;
use crate::model::cabling::SwitchIndex;
use crate::model::grade::GradedFabric;
use crate::model::{Cluster, HostId, Pair, RailId};

/// More lines than those between so many boxes can't be told apart.
const MOST_BOXES: usize = 16;
/// Enough for a culprit and a pair's other leaf, with the rest around them.
const FEWEST_BOXES: usize = 5;
/// For one switch, and for several, whose name is longer.
const NARROWEST_BOX: u16 = 9;
const NARROWEST_FOLDED_BOX: u16 = 16;
const WIDEST_BOX: u16 = 19;
/// With so many lines for each tier, a box has a border.
const BORDERED_TIER: u16 = 9;
const MOST_HOST_LINES: usize = 8;
const LONGEST_CABLE: u16 = 30;

pub struct Placement {
    /// From the top down: each tier's number, and its middle line.
    pub tiers: Vec<(u8, u16)>,
    pub boxes: Vec<SwitchBox>,
    /// Under the lowest tier.
    pub host_lines: Rect,
}

pub struct SwitchBox {
    pub switches: Vec<SwitchIndex>,
    pub hosts: Vec<HostId>,
    pub area: Rect,
}

impl SwitchBox {
    /// The marks of hosts that fit side by side under it, with a space between them.
    pub fn marks_across(&self) -> usize {
        usize::from(self.area.width / 2).max(1)
    }
}

impl Placement {
    /// The culprits and the leaves of `pair` keep boxes of their own. The fabric must have a switch.
    pub fn new(
        cluster: &Cluster,
        rail: RailId,
        fabric: &GradedFabric,
        pair: Option<Pair>,
        area: Rect,
    ) -> Self {
        let leaf = |host| Some(cluster.leaf(rail, host)?.switch);
        let hosts: HashMap<_, _> = cluster.hosts_by(leaf).collect();
        let ends = pair
            .into_iter()
            .flat_map(Pair::hosts)
            .filter_map(leaf)
            .collect_vec();
        let troubled = tiers::troubled(fabric);
        let priority = |switch| match (troubled.get(&switch), ends.contains(&switch)) {
            (None, false) => None,
            (health, is_end) => Some((health.copied(), is_end)),
        };
        let row = |(tier, switches): (u8, Vec<SwitchIndex>)| {
            let folded = tiers::fold(&switches, most_boxes(switches.len(), area.width), priority);
            (tier, side_by_side(&folded, &hosts, area))
        };
        let tiers = tiers::tiers(cluster, fabric, &hosts);
        Self::stack(tiers.into_iter().map(row).collect(), area)
    }

    /// Gives each row its lines. The cables take what the boxes and the hosts leave.
    fn stack(rows: Vec<(u8, Vec<SwitchBox>)>, area: Rect) -> Self {
        let count = rows.len() as u16;
        let box_height = if area.height >= BORDERED_TIER * count {
            3
        } else {
            1
        };
        let spare = area.height.saturating_sub(count * box_height);
        let leaves = rows.last().into_iter().flat_map(|(_, boxes)| boxes);
        let marks = leaves.map(|it| it.hosts.len().div_ceil(it.marks_across()));
        // One more line holds the hosts' names.
        let wanted = marks.max().unwrap_or(0).min(MOST_HOST_LINES) as u16 + 1;
        let host_lines = wanted.min(spare / if count > 1 { 3 } else { 1 });
        let cable = ((spare - host_lines) / (count - 1).max(1)).min(LONGEST_CABLE);
        let switch_lines = count * box_height + (count - 1) * cable;
        let top = area.y + area.height.saturating_sub(switch_lines + host_lines) / 2;

        let (mut tiers, mut boxes) = (Vec::new(), Vec::new());
        for (place, (tier, row)) in (0..).zip(rows) {
            let y = top + place * (box_height + cable);
            tiers.push((tier, y + box_height / 2));
            boxes.extend(
                row.into_iter()
                    .update(|it| (it.area.y, it.area.height) = (y, box_height)),
            );
        }
        let host_lines = Rect {
            y: top + switch_lines,
            height: host_lines,
            ..area
        };
        Self {
            tiers,
            boxes,
            host_lines,
        }
    }
}

fn most_boxes(switches: usize, width: u16) -> usize {
    let fitting = |each: u16| usize::from(width / each).clamp(FEWEST_BOXES, MOST_BOXES);
    match switches <= fitting(NARROWEST_BOX) {
        true => switches,
        false => fitting(NARROWEST_FOLDED_BOX),
    }
}

/// Evenly across `area`.
fn side_by_side(
    folded: &[&[SwitchIndex]],
    hosts: &HashMap<SwitchIndex, Vec<HostId>>,
    area: Rect,
) -> Vec<SwitchBox> {
    let slot = area.width / folded.len() as u16;
    let width = (slot - u16::from(slot > 1)).min(WIDEST_BOX);
    let place = |(place, switches): (usize, &&[SwitchIndex])| {
        let centre = (2 * place + 1) * usize::from(area.width) / (2 * folded.len());
        let own = switches.iter().filter_map(|switch| hosts.get(switch));
        SwitchBox {
            switches: switches.to_vec(),
            hosts: own.flatten().copied().collect(),
            area: Rect {
                x: area.x + centre as u16 - width / 2,
                width,
                ..area
            },
        }
    };
    folded.iter().enumerate().map(place).collect()
}
