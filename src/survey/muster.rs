//! When to choose the rails: as soon as the hosts are in, without waiting for one that hangs.

use std::net::IpAddr;
use std::time::Duration;

use crate::model::{Cluster, Host, HostId, HostState};
use crate::units::Moment;

/// With no host arriving for this long, those that are missing are stragglers.
const LULL: Duration = Duration::from_secs(1);
/// While a large cluster logs in, the map starts after this long, and then grows this often.
const FIRST_CALL: Duration = Duration::from_secs(20);
const LATER_CALLS: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Muster {
    logins: Vec<Option<IpAddr>>,
    /// The first and the latest change that the rails don't reflect.
    pending: Option<(Moment, Moment)>,
    has_called: bool,
}

impl Muster {
    pub fn new(hosts: usize) -> Self {
        Self {
            logins: vec![None; hosts],
            pending: None,
            has_called: false,
        }
    }

    pub fn dialled(&mut self, host: HostId, address: Option<IpAddr>) {
        self.logins[host.index()] = address;
    }

    pub fn login(&self, host: HostId) -> Option<IpAddr> {
        self.logins[host.index()]
    }

    /// A host has come, gone, or changed its ports.
    pub fn note_change(&mut self, now: Moment) {
        self.pending = Some((self.pending.map_or(now, |(first, _)| first), now));
    }

    pub fn is_current(&self) -> bool {
        self.has_called && self.pending.is_none()
    }

    /// Tells whether the rails should be chosen now.
    pub fn call(&mut self, cluster: &Cluster, now: Moment) -> bool {
        let Some((first, latest)) = self.pending else {
            return false;
        };
        let (lull, longest) = if self.has_called {
            (LULL / 4, LATER_CALLS)
        } else {
            (LULL, FIRST_CALL)
        };
        let has_waited = now.since(latest) >= lull || now.since(first) >= longest;
        let is_due = if self.has_called {
            has_waited
        } else {
            // Rails last, so the first few hosts, perhaps a login node and one more, don't decide.
            let has_enough = || {
                let is_in = |host: &&Host| host.state != HostState::Connecting;
                let hosts_in = cluster.hosts.iter().filter(is_in).count();
                let has_half = 2 * hosts_in >= cluster.hosts.len() && !cluster.is_one_machine();
                cluster.hosts_up() > 1 && (has_half || now.since(first) >= longest)
            };
            cluster.all_are_in() || (has_waited && has_enough())
        };
        if is_due {
            self.pending = None;
            self.has_called = true;
        }
        is_due
    }
}
