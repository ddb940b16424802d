//! The racks of a hosts.yaml, or the groups of an Ansible inventory.

use std::collections::{BTreeMap, HashSet};

use super::limits::ExpansionLimit;
use super::listed_host::ListedHost;
use crate::input::BadInput;

#[derive(Debug, Default)]
pub(super) struct Groups {
    /// The hosts that are in any group.
    pub hosts: Vec<ListedHost>,
    by_name: BTreeMap<String, Group>,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    /// Indexes into [`Groups::hosts`].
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
    pub fn add_to_rack(&mut self, host: &ListedHost) {
        if let Some(rack) = &host.spec.rack {
            let group = self.by_name.entry(rack.clone()).or_default();
            group.members.push(self.hosts.len());
            self.hosts.push(host.clone());
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// The indexes of the hosts in a group and its children, in the file's order.
    pub fn indexes(
        &self,
        name: &str,
        limit: &mut ExpansionLimit,
    ) -> Result<Option<Vec<usize>>, BadInput> {
        let Some(top) = self.by_name.get(name) else {
            return Ok(None);
        };
        let (mut indexes, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![top]);
        while let Some(group) = pending.pop() {
            limit.consume(1 + group.members.len() + group.children.len())?;
            indexes.extend(&group.members);
            let children = group.children.iter().filter(|child| seen.insert(*child));
            pending.extend(children.filter_map(|child| self.by_name.get(child)));
        }
        indexes.sort_unstable();
        indexes.dedup();
        Ok(Some(indexes))
    }

    pub fn members(
        &self,
        name: &str,
        limit: &mut ExpansionLimit,
    ) -> Result<Option<Vec<ListedHost>>, BadInput> {
        let hosts =
            |indexes: Vec<usize>| indexes.into_iter().map(|index| self.hosts[index].clone());
        Ok(self
            .indexes(name, limit)?
            .map(|indexes| hosts(indexes).collect()))
    }
}
