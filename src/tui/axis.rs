//! The hosts along one side of the map, and their division into blocks.

use crate::model::HostId;

/// How an axis is cut up to fit the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    pub hosts_per_block: usize,
    pub blocks: usize,
}

impl Fit {
    /// The finest cut of `hosts` into at most `room` blocks.
    pub fn new(hosts: usize, room: usize) -> Self {
        let least = hosts.div_ceil(room.max(1)).max(1);
        // Racks mostly hold 2ⁿ or 3·2ⁿ hosts, and blocks of such sizes share their edges.
        let power = least.next_power_of_two();
        let size = if power / 4 * 3 >= least {
            power / 4 * 3
        } else {
            power
        };
        Self {
            hosts_per_block: size,
            blocks: hosts.div_ceil(size),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    hosts: Vec<HostId>,
    /// By host, its place in `hosts`.
    places: Vec<Option<u32>>,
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
        let window = Window {
            first_block: 0,
            fit: Fit::new(hosts.len(), hosts.len()),
        };
        Self {
            hosts,
            places,
            cursor: 0,
            window,
        }
    }

    pub fn hosts(&self) -> &[HostId] {
        &self.hosts
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// Cuts the axis anew, and scrolls no further than it takes to keep the cursor in sight.
    pub fn refit(&mut self, fit: Fit) {
        let cursor = self.cursor / fit.hosts_per_block;
        let wanted = if fit == self.window.fit {
            self.window.first_block
        } else {
            cursor.saturating_sub(fit.blocks / 2)
        };
        let all_blocks = self.hosts.len().div_ceil(fit.hosts_per_block);
        let first_block = wanted
            .max((cursor + 1).saturating_sub(fit.blocks))
            .min(cursor)
            .min(all_blocks.saturating_sub(fit.blocks));
        self.window = Window { first_block, fit };
    }

    /// The hosts of `count` blocks on the screen, from `block` on.
    pub fn blocks(&self, block: usize, count: usize) -> &[HostId] {
        let Window { first_block, fit } = self.window;
        let place = |block: usize| {
            ((first_block + block.min(fit.blocks)) * fit.hosts_per_block).min(self.hosts.len())
        };
        &self.hosts[place(block)..place(block + count)]
    }

    /// The block on the screen that holds a host.
    pub fn block_of(&self, host: HostId) -> Option<usize> {
        let Window { first_block, fit } = self.window;
        let block = self.places[host.index()]? as usize / fit.hosts_per_block;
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
        let last = self.hosts.len().saturating_sub(1);
        self.cursor = self.cursor.saturating_add_signed(hosts).min(last);
    }

    pub fn step_blocks(&mut self, blocks: isize) {
        self.step_hosts(blocks.saturating_mul(self.window.fit.hosts_per_block as isize));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn blocks_come_in_the_sizes_of_racks() {
        let sizes = [16, 17, 40, 80, 1024].map(|hosts| Fit::new(hosts, 16).hosts_per_block);
        assert_eq!(sizes, [1, 2, 3, 6, 64]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_cursor_stays_in_sight_and_no_block_is_empty(
            total in 1..3000_usize,
            moves in prop::collection::vec((-400..400_isize, 0..6_u32, 1..90_usize), 1..8),
        ) {
            let mut axis = Axis::new(HostId::all(total).collect(), total);
            for (step, zoom, room) in moves {
                axis.step_blocks(step);
                let fit = Fit::new(total.div_ceil(1 << zoom), room);
                axis.refit(fit);
                prop_assert!(fit.blocks <= room);
                let block = axis.blocks(axis.cursor_block().unwrap(), 1);
                prop_assert!(block.contains(&axis.cursor().unwrap()));
                prop_assert!(!axis.blocks(fit.blocks - 1, 1).is_empty());
            }
        }
    }
}
