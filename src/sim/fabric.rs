//! The switches and cables of a simulated leaf-spine fabric, and its ECMP routes.

use std::fmt;
use std::ops::Range;

use itertools::iproduct;
use serde::Deserialize;

/// Each rack is a leaf. Each rail has a whole fabric of its own.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fabric {
    /// In each pod. Every leaf is cabled to all spines of its pod.
    pub spines: usize,
    /// With none, all leaves are one pod.
    pub leaves_per_pod: Option<usize>,
    /// The third tier, which joins the pods: spine j of each pod is cabled to all cores of plane j.
    pub cores_per_plane: usize,
    /// Between each two switches that are cabled.
    pub parallel_cables: usize,
    /// With none, the rate of the hosts' ports.
    pub cable_mbps: Option<u64>,
    /// All racks share a subnet, their uplinks are LAGs, and no switch shows in a trace.
    pub layer_2: bool,
    pub answers: Answers,
    pub names: Names,
}

impl Default for Fabric {
    fn default() -> Self {
        Self {
            spines: 4,
            leaves_per_pod: None,
            cores_per_plane: 2,
            parallel_cables: 1,
            cable_mbps: None,
            layer_2: false,
            answers: Answers::Ingress,
            names: Names::Unknown,
        }
    }
}

/// The address from which switches answer a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answers {
    Ingress,
    Loopback,
    /// Any of the switch's addresses, chosen anew for each answer.
    Random,
    Silent,
    /// The ingress address, but now and then one that no switch has.
    Stray,
}

/// Where the head can learn the switches' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Names {
    Unknown,
    Configured,
    Dns,
}

/// Each tier counts from 1, across all pods and planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    Leaf(usize),
    /// With three tiers, an aggregation switch.
    Spine(usize),
    Core(usize),
}

impl Switch {
    /// No two switches of a rail have the same.
    pub(super) fn serial(self) -> usize {
        match self {
            Self::Leaf(number) => 3 * number,
            Self::Spine(number) => 3 * number + 1,
            Self::Core(number) => 3 * number + 2,
        }
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leaf(number) => write!(f, "leaf{number}"),
            Self::Spine(number) => write!(f, "spine{number}"),
            Self::Core(number) => write!(f, "core{number}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SimCable {
    pub lower: Switch,
    pub upper: Switch,
    /// Which of several parallel cables, from 0.
    #[serde(default)]
    pub parallel: usize,
}

/// A fabric with its number of leaves.
#[derive(Clone, Copy, Debug)]
pub struct Topology {
    pub fabric: Fabric,
    pub leaves: usize,
}

impl Topology {
    pub fn switches(&self) -> impl Iterator<Item = Switch> + use<> {
        let Fabric { spines, .. } = self.fabric;
        let leaves = (1..=self.leaves).map(Switch::Leaf);
        leaves
            .chain((1..=self.pods() * spines).map(Switch::Spine))
            .chain((1..=spines * self.cores_per_plane()).map(Switch::Core))
    }

    pub fn cables(&self) -> impl Iterator<Item = SimCable> {
        self.switches().flat_map(|switch| self.uplinks(switch))
    }

    pub(super) fn cables_of(&self, switch: Switch) -> impl Iterator<Item = SimCable> {
        let spines = self.fabric.spines;
        let below: Vec<_> = match switch {
            Switch::Leaf(_) => Vec::new(),
            Switch::Spine(spine) => {
                let leaves = numbers((spine - 1) / spines, self.leaves_per_pod());
                let leaves = leaves.filter(|&leaf| leaf <= self.leaves);
                leaves.map(Switch::Leaf).collect()
            }
            Switch::Core(core) => (0..self.pods())
                .map(|pod| self.spine_under(core, pod))
                .collect(),
        };
        let downlinks = iproduct!(below, 0..self.fabric.parallel_cables);
        let downlinks = downlinks.map(move |(lower, parallel)| SimCable {
            lower,
            upper: switch,
            parallel,
        });
        downlinks.chain(self.uplinks(switch))
    }

    /// No two cables of a rail have the same.
    pub(super) fn serial(&self, cable: SimCable) -> usize {
        let (Switch::Leaf(upper) | Switch::Spine(upper) | Switch::Core(upper)) = cable.upper;
        let widest = self.fabric.spines.max(self.cores_per_plane());
        (cable.lower.serial() * widest + upper % widest) * self.fabric.parallel_cables
            + cable.parallel
    }

    /// The cable by which a switch forwards a flow with this hash. `None` at the leaf itself.
    pub(super) fn next_cable(&self, at: Switch, to_leaf: usize, hash: u64) -> Option<SimCable> {
        let pod = self.pod(to_leaf);
        let lower = match at {
            Switch::Leaf(leaf) if leaf == to_leaf => return None,
            Switch::Spine(spine) if (spine - 1) / self.fabric.spines == pod => {
                Switch::Leaf(to_leaf)
            }
            Switch::Core(core) => self.spine_under(core, pod),
            Switch::Leaf(_) | Switch::Spine(_) => {
                let mut uplinks = self.uplinks(at);
                let choice = (hash as usize).checked_rem(uplinks.len())?;
                return uplinks.nth(choice);
            }
        };
        Some(SimCable {
            lower,
            upper: at,
            parallel: hash as usize % self.fabric.parallel_cables,
        })
    }

    fn uplinks(&self, lower: Switch) -> impl ExactSizeIterator<Item = SimCable> + use<> {
        let (spines, cables) = (self.fabric.spines, self.fabric.parallel_cables);
        let (tier, uppers): (fn(usize) -> Switch, _) = match lower {
            Switch::Leaf(leaf) => (Switch::Spine, numbers(self.pod(leaf), spines)),
            Switch::Spine(spine) => {
                let plane = (spine - 1) % spines;
                (Switch::Core, numbers(plane, self.cores_per_plane()))
            }
            Switch::Core(_) => (Switch::Core, 0..0),
        };
        (0..uppers.len() * cables).map(move |index| SimCable {
            lower,
            upper: tier(uppers.start + index / cables),
            parallel: index % cables,
        })
    }

    fn spine_under(&self, core: usize, pod: usize) -> Switch {
        let plane = (core - 1) / self.cores_per_plane();
        Switch::Spine(pod * self.fabric.spines + plane + 1)
    }

    fn leaves_per_pod(&self) -> usize {
        self.fabric.leaves_per_pod.unwrap_or(self.leaves)
    }

    fn pods(&self) -> usize {
        self.leaves.div_ceil(self.leaves_per_pod())
    }

    fn pod(&self, leaf: usize) -> usize {
        (leaf - 1) / self.leaves_per_pod()
    }

    /// A single pod needs no cores.
    fn cores_per_plane(&self) -> usize {
        if self.pods() > 1 {
            self.fabric.cores_per_plane
        } else {
            0
        }
    }
}

/// The numbers of the switches in a pod or plane of this size.
fn numbers(group: usize, size: usize) -> Range<usize> {
    group * size + 1..(group + 1) * size + 1
}
