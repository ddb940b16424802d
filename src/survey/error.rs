//! The errors that end a survey.

use itertools::Itertools;

use crate::model::settings::Network;
use crate::model::{Cluster, Host, HostState};
use crate::text::printable;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SurveyError {
    #[error("no host could be reached\n{0}")]
    NoHost(String),
    #[error("--network {network} matches no port on any host; name one of {ports}")]
    NoSuchNetwork { network: String, ports: String },
}

impl SurveyError {
    pub(super) fn no_host(cluster: &Cluster) -> Self {
        let by_reason = cluster.hosts_by(|host| match &cluster[host].state {
            HostState::Down { reason, .. } => Some(reason),
            HostState::Connecting | HostState::Up | HostState::Alias { .. } => None,
        });
        let lines = by_reason
            .map(|(reason, hosts)| format!("  {}: {}", cluster.names(&hosts), printable(reason)));
        Self::NoHost({ lines }.join("\n"))
    }

    pub(super) fn no_such_network(cluster: &Cluster, network: &Network) -> Self {
        let ports = cluster.hosts().iter().flat_map(Host::port_facts);
        let listed =
            ports
                .unique_by(|port| &port.name)
                .take(16)
                .map(|port| match port.addresses.first() {
                    Some(address) => format!("{} ({})", printable(&port.name), address.trunc()),
                    None => printable(&port.name).into_owned(),
                });
        Self::NoSuchNetwork {
            network: match network {
                Network::Port(name) => printable(name).into_owned(),
                Network::Prefix(prefix) => prefix.to_string(),
            },
            ports: { listed }.join(", "),
        }
    }
}
