//! An ordered set of hosts, with the union, difference and intersection of host expressions.

use std::collections::{BTreeMap, HashMap};

use super::ListedHost;
use super::limits::too_many_hosts;
use crate::input::BadInput;
use crate::model::{HostSpec, MAX_HOSTS};

/// Hosts in the order of their first mention. One name at two ports is two hosts, as behind a NAT. A name
/// without a port matches either.
#[derive(Clone, Debug, Default)]
pub struct HostSet {
    /// A removed host leaves a gap, so that the others keep their indexes.
    slots: Vec<Option<ListedHost>>,
    indexes: HashMap<String, Ports>,
    len: usize,
}

/// The indexes of the hosts with one name, by port. An entry without a port is the only entry.
type Ports = BTreeMap<Option<u16>, usize>;

/// The entries of `ports` that match a host with this port.
fn matching(ports: &Ports, port: Option<u16>) -> impl Iterator<Item = (Option<u16>, usize)> {
    let range = match port {
        Some(_) if !ports.contains_key(&None) => port..=port,
        _ => None..=Some(u16::MAX),
    };
    ports.range(range).map(|(port, index)| (*port, *index))
}

impl HostSet {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The indexes of the hosts that match `host`. Removed hosts count, as gaps.
    pub fn indexes(&self, host: &HostSpec) -> impl Iterator<Item = usize> {
        let ports = self.indexes.get(&host.name).into_iter();
        ports
            .flat_map(|ports| matching(ports, host.port))
            .map(|(_, index)| index)
    }

    pub fn get(&self, host: &HostSpec) -> Option<&HostSpec> {
        self.slots[self.indexes(host).next()?]
            .as_ref()
            .map(ListedHost::spec)
    }

    pub(super) fn insert(&mut self, host: ListedHost) -> Result<(), BadInput> {
        let ports = self.indexes.entry(host.spec.name.clone()).or_default();
        let first = matching(ports, host.spec.port).next();
        if let Some((port, index)) = first
            && let Some(known) = &mut self.slots[index]
        {
            known.merge(&host);
            if known.spec.port != port {
                *ports = Ports::from([(known.spec.port, index)]);
            }
        } else if self.len < MAX_HOSTS {
            ports.insert(host.spec.port, self.slots.len());
            self.slots.push(Some(host));
            self.len += 1;
        } else {
            return Err(too_many_hosts());
        }
        Ok(())
    }

    pub fn add(&mut self, hosts: impl IntoIterator<Item = ListedHost>) -> Result<(), BadInput> {
        hosts.into_iter().try_for_each(|host| self.insert(host))
    }

    /// Removes the matching hosts, and returns them with their indexes.
    fn take(&mut self, hosts: &[ListedHost]) -> Vec<(usize, ListedHost)> {
        let mut taken = Vec::new();
        for host in hosts.iter().map(ListedHost::spec) {
            if let Some(ports) = self.indexes.get_mut(&host.name) {
                for (port, index) in matching(ports, host.port).collect::<Vec<_>>() {
                    ports.remove(&port);
                    taken.extend(self.slots[index].take().map(|host| (index, host)));
                }
                if ports.is_empty() {
                    self.indexes.remove(&host.name);
                }
            }
        }
        self.len -= taken.len();
        taken
    }

    pub fn subtract(&mut self, hosts: &[ListedHost]) {
        self.take(hosts);
    }

    pub(super) fn intersect(&mut self, hosts: &[ListedHost]) -> Result<(), BadInput> {
        let mut kept = self.take(hosts);
        kept.sort_unstable_by_key(|(index, _)| *index);
        *self = Self::default();
        self.add(kept.into_iter().map(|(_, host)| host))
    }

    /// Keeps the hosts that are in just one of the two.
    pub(super) fn toggle(&mut self, hosts: Vec<ListedHost>) -> Result<(), BadInput> {
        let is_new = |host: &ListedHost| self.get(&host.spec).is_none();
        let (new, shared): (Vec<_>, Vec<_>) = hosts.into_iter().partition(is_new);
        self.subtract(&shared);
        self.add(new)
    }

    pub fn into_list(self) -> Vec<ListedHost> {
        self.slots.into_iter().flatten().collect()
    }
}
