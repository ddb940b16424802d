//! The racks of a hosts.yaml, or the groups of an Ansible inventory.

use std::collections::{BTreeMap, HashSet};

use super::budget::Budget;
use super::listed::Listed;
use crate::input::BadInput;

#[derive(Debug, Default)]
pub(super) struct Groups {
    /// The hosts that are in any group.
    pub hosts: Vec<Listed>,
    by_name: BTreeMap<String, Group>,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    /// Places in [`Groups::hosts`].
    pub members: Vec<usize>,
    pub children: Vec<String>,
}

impl Groups {
    pub fn new(by_name: BTreeMap<String, Group>) -> Self {
        Self {
            hosts: Vec::new(),
            by_name,
        }
    }

    /// Adds a host to the group of its rack, if it has one.
    pub fn add_to_rack(&mut self, host: &Listed) {
        if let Some(rack) = &host.spec.rack {
            let group = self.by_name.entry(rack.clone()).or_default();
            group.members.push(self.hosts.len());
            self.hosts.push(host.clone());
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// The places of the hosts in a group or under it, in the file's order.
    pub fn places(&self, name: &str, budget: &mut Budget) -> Result<Option<Vec<usize>>, BadInput> {
        let Some(top) = self.by_name.get(name) else {
            return Ok(None);
        };
        let (mut places, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![top]);
        while let Some(group) = pending.pop() {
            budget.spend(1 + group.members.len() + group.children.len())?;
            places.extend(&group.members);
            let children = group.children.iter().filter(|child| seen.insert(*child));
            pending.extend(children.filter_map(|child| self.by_name.get(child)));
        }
        places.sort_unstable();
        places.dedup();
        Ok(Some(places))
    }

    pub fn members(
        &self,
        name: &str,
        budget: &mut Budget,
    ) -> Result<Option<Vec<Listed>>, BadInput> {
        let hosts = |places: Vec<usize>| places.into_iter().map(|place| self.hosts[place].clone());
        Ok(self
            .places(name, budget)?
            .map(|places| hosts(places).collect()))
    }
}
