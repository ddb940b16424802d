//! The hosts along one side of the map, their leaves or racks, and their division into blocks.

use itertools::Itertools;

use crate::model::{HostGroup, HostId, Sentence};

/// How an axis is cut up to fit the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    cut: Cut,
    /// Those on the screen.
    pub blocks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cut {
    /// A larger group is split evenly, and smaller ones share a block.
    AtMost(usize),
    ByGroup,
}

impl Fit {
    /// A block for each host.
    pub fn unfolded(blocks: usize) -> Self {
        let cut = Cut::AtMost(1);
        Self { cut, blocks }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    hosts: Vec<HostId>,
    /// By host, its place in `hosts`.
    places: Vec<Option<u32>>,
    /// Each group's first place and its name. None, or at least two.
    groups: Vec<(usize, Option<Sentence>)>,
    /// The first place of every block, on the screen or not, and then the end.
    edges: Vec<usize>,
    cursor: usize,
    window: Window,
}

/// The blocks that are on the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    first_block: usize,
    pub fit: Fit,
}

impl Axis {
    /// `hosts` in the order shown, out of a cluster of `total`.
    pub fn new(hosts: Vec<HostId>, total: usize) -> Self {
        let mut places = vec![None; total];
        for (place, host) in (0..).zip(&hosts) {
            places[host.index()] = Some(place);
        }
        Self {
            window: Window {
                first_block: 0,
                fit: Fit::unfolded(hosts.len()),
            },
            edges: (0..=hosts.len()).collect(),
            hosts,
            places,
            groups: Vec::new(),
            cursor: 0,
        }
    }

    /// Group by group. One group, or a group for each host, would tell nothing.
    pub fn grouped(groups: Vec<HostGroup>, total: usize) -> Self {
        let (mut hosts, mut starts) = (Vec::new(), Vec::new());
        for group in groups.into_iter().filter(|group| !group.hosts.is_empty()) {
            starts.push((hosts.len(), group.name));
            hosts.extend(group.hosts);
        }
        if !(2..hosts.len()).contains(&starts.len()) {
            starts.clear();
        }
        Self {
            groups: starts,
            ..Self::new(hosts, total)
        }
    }

    pub fn hosts(&self) -> &[HostId] {
        &self.hosts
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// The finest cut of `visible` hosts into at most `room` blocks that hold `least` on average.
    pub fn fit(&self, visible: usize, least: f64, room: usize) -> Fit {
        let all = self.hosts.len();
        // Racks mostly hold 2ⁿ or 3·2ⁿ hosts, and blocks of such sizes share their edges.
        let sizes = (0..).flat_map(|power| [2 << power, 3 << power]);
        let mut sizes = [1].into_iter().chain(sizes);
        let fitting = sizes.find_map(|size: usize| {
            if (size as f64) < least || size * room.max(1) < visible {
                return None;
            }
            let cut = Cut::AtMost(size);
            let count = self.edges_of(cut).len() - 1;
            let blocks = (count * visible).div_ceil(all.max(1));
            let suits = blocks <= room && all as f64 >= least * count as f64;
            (suits || size >= all).then_some(Fit { cut, blocks })
        });
        fitting.expect("one block holds all hosts")
    }

    /// A block for each group or, with too little `room`, for several.
    pub fn fit_groups(&self, room: usize) -> Fit {
        let (all, blocks) = (self.hosts.len(), self.groups.len());
        match blocks {
            1.. if blocks <= room => Fit {
                cut: Cut::ByGroup,
                blocks,
            },
            _ => self.fit(all, (all / blocks.max(1)) as f64, room),
        }
    }

    fn edges_of(&self, cut: Cut) -> Vec<usize> {
        let all = self.hosts.len();
        let later = self.groups.iter().skip(1).map(|&(start, _)| start);
        let borders = [0].into_iter().chain(later).chain([all]).dedup();
        let Cut::AtMost(size) = cut else {
            return borders.collect();
        };
        let mut edges = Vec::new();
        for (start, end) in borders.tuple_windows() {
            if edges.last().is_none_or(|open| end - open > size) {
                let parts = (end - start).div_ceil(size);
                edges.extend((0..parts).map(|part| start + part * (end - start) / parts));
            }
        }
        edges.push(all);
        edges
    }

    /// Cuts the axis anew, and scrolls no further than it takes to keep the cursor in sight.
    pub fn refit(&mut self, fit: Fit) {
        let is_recut = fit.cut != self.window.fit.cut;
        if is_recut {
            self.edges = self.edges_of(fit.cut);
        }
        let cursor = self.block_at(self.cursor);
        let wanted = if fit == self.window.fit {
            self.window.first_block
        } else {
            cursor.saturating_sub(fit.blocks / 2)
        };
        let first_block = wanted
            .max((cursor + 1).saturating_sub(fit.blocks))
            .min(cursor)
            .min(self.all_blocks().saturating_sub(fit.blocks));
        self.window = Window { first_block, fit };
    }

    fn all_blocks(&self) -> usize {
        self.edges.len() - 1
    }

    /// Among all blocks.
    fn block_at(&self, place: usize) -> usize {
        self.edges.partition_point(|&edge| edge <= place) - 1
    }

    /// The first place of a block on the screen.
    fn start_of(&self, block: usize) -> usize {
        let Window { first_block, fit } = self.window;
        self.edges[self.all_blocks().min(first_block + block.min(fit.blocks))]
    }

    /// The hosts of `count` blocks on the screen, from `block` on.
    pub fn blocks(&self, block: usize, count: usize) -> &[HostId] {
        &self.hosts[self.start_of(block)..self.start_of(block + count)]
    }

    pub fn is_folded(&self) -> bool {
        self.all_blocks() < self.hosts.len()
    }

    pub fn largest_block(&self) -> usize {
        let sizes = self.edges.iter().tuple_windows();
        sizes.map(|(start, end)| end - start).max().unwrap_or(1)
    }

    pub fn is_grouped(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Groups span several blocks each, so there is a point in drawing their borders.
    pub fn has_borders(&self) -> bool {
        self.is_grouped() && self.all_blocks() >= 2 * self.groups.len()
    }

    /// Most blocks are a whole group, or several.
    pub fn is_by_group(&self) -> bool {
        self.is_grouped() && self.is_folded() && !self.has_borders()
    }

    /// Whether a border lies before this block on the screen.
    pub fn has_border_before(&self, block: usize) -> bool {
        let is_start = |place| self.groups.binary_search_by_key(&place, |it| it.0).is_ok();
        self.has_borders() && is_start(self.start_of(block))
    }

    pub fn group_names(&self) -> impl Iterator<Item = &Sentence> {
        self.groups.iter().filter_map(|(_, name)| name.as_ref())
    }

    pub fn group_of(&self, host: HostId) -> Option<&Sentence> {
        let group = self.group_at(self.places[host.index()]? as usize)?;
        self.groups[group].1.as_ref()
    }

    fn group_at(&self, place: usize) -> Option<usize> {
        let begun = self.groups.partition_point(|&(start, _)| start <= place);
        begun.checked_sub(1)
    }

    /// The block on the screen that holds a host.
    pub fn block_of(&self, host: HostId) -> Option<usize> {
        let Window { first_block, fit } = self.window;
        let block = self.block_at(self.places[host.index()]? as usize);
        block
            .checked_sub(first_block)
            .filter(|&block| block < fit.blocks)
    }

    /// None if the filter has left no hosts.
    pub fn cursor(&self) -> Option<HostId> {
        self.hosts.get(self.cursor).copied()
    }

    pub fn cursor_block(&self) -> Option<usize> {
        self.block_of(self.cursor()?)
    }

    pub fn contains(&self, host: HostId) -> bool {
        self.places[host.index()].is_some()
    }

    /// Stays put if the host isn't on the axis.
    pub fn go_to(&mut self, host: HostId) {
        if let Some(place) = self.places[host.index()] {
            self.cursor = place as usize;
        }
    }

    pub fn step_hosts(&mut self, hosts: isize) {
        self.cursor = stepped(self.cursor, hosts, self.hosts.len());
    }

    pub fn step_blocks(&mut self, blocks: isize) {
        self.cursor = self.edges[stepped(self.block_at(self.cursor), blocks, self.all_blocks())];
    }

    /// Where there are no groups, by hosts.
    pub fn step_groups(&mut self, groups: isize) {
        match self.group_at(self.cursor) {
            Some(group) => self.cursor = self.groups[stepped(group, groups, self.groups.len())].0,
            None => self.step_hosts(groups),
        }
    }
}

fn stepped(place: usize, steps: isize, count: usize) -> usize {
    (place.saturating_add_signed(steps)).min(count.saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of_groups(sizes: &[usize]) -> Axis {
        let total = sizes.iter().sum();
        let mut hosts = HostId::all(total);
        let group = |&size: &usize| HostGroup {
            name: Some(format!("{:?}", hosts.clone().next()).into()),
            hosts: hosts.by_ref().take(size).collect(),
        };
        Axis::grouped(sizes.iter().map(group).collect(), total)
    }

    fn block_sizes(mut axis: Axis, least: f64, room: usize) -> Vec<usize> {
        let fit = axis.fit(axis.hosts().len(), least, room);
        axis.refit(fit);
        Vec::from_iter((0..fit.blocks).map(|block| axis.blocks(block, 1).len()))
    }

    #[test]
    fn a_large_group_is_split_evenly_and_small_ones_share_a_block() {
        let axis = of_groups(&[10, 2, 1, 4]);
        assert_eq!(block_sizes(axis.clone(), 1.0, 5), [3, 3, 4, 3, 4]);
        assert_eq!(block_sizes(axis, 1.0, 17), [1; 17]);
    }

    #[test]
    fn blocks_are_no_smaller_than_is_asked_however_much_room_there_is() {
        assert_eq!(block_sizes(of_groups(&[32, 32]), 20.0, 100), [32, 32]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_cursor_stays_in_sight_and_no_block_is_empty(
            sizes in prop::collection::vec(1..100_usize, 1..30),
            moves in prop::collection::vec((-400..400_isize, 0..7_u32, 1..90_usize), 1..8),
        ) {
            let mut axis = of_groups(&sizes);
            for (step, zoom, room) in moves {
                axis.step_blocks(step);
                let fit = match zoom {
                    6 => axis.fit_groups(room),
                    _ => axis.fit(axis.hosts().len().div_ceil(1 << zoom), 1.0, room),
                };
                axis.refit(fit);
                prop_assert!(fit.blocks <= room);
                let block = axis.blocks(axis.cursor_block().unwrap(), 1);
                prop_assert!(block.contains(&axis.cursor().unwrap()));
                prop_assert!((0..fit.blocks).all(|block| !axis.blocks(block, 1).is_empty()));
            }
        }
    }
}
