//! The values of flags that are more than a number or a path.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ipnet::IpNet;

use crate::input::{BadInput, quantity, quoted};
use crate::model::Price;
use crate::model::settings::Network;
use crate::units::{Ratio, Share};
use crate::wire::probe::PartitionKey;

/// Under this name, clap takes a `Vec` for one value and not for a repeated flag.
pub type Words = Vec<String>;

fn invalid(text: &str, what: &str, remedy: &str) -> BadInput {
    BadInput::new(format!("{} is not {what}", quoted(text)), remedy)
}

pub fn exec(text: &str) -> Result<Words, BadInput> {
    let remedy = "write it as in 'kubectl exec -i %h --'";
    match shell_words::split(text) {
        Err(_) => Err(BadInput::new("the command has an unclosed quote", remedy)),
        Ok(words) if words.is_empty() => Err(BadInput::new("the command is empty", remedy)),
        Ok(words) => Ok(words),
    }
}

pub fn agent(text: &str) -> Result<(String, PathBuf), BadInput> {
    let remedy = "name the architecture as `uname -m` does, as in aarch64=./agent";
    let (architecture, path) = text
        .split_once('=')
        .filter(|(architecture, path)| !architecture.is_empty() && !path.is_empty())
        .ok_or_else(|| invalid(text, "ARCH=PATH", remedy))?;
    Ok((architecture.to_owned(), path.into()))
}

pub fn pkey(text: &str) -> Result<PartitionKey, BadInput> {
    let remedy = "give it as the subnet manager does, as in 0x8001";
    PartitionKey::parse(text.trim()).ok_or_else(|| invalid(text, "a partition key", remedy))
}

pub fn service_level(text: &str) -> Result<u8, BadInput> {
    let level = text.trim().parse().ok().filter(|&level| level < 16);
    level.ok_or_else(|| invalid(text, "a service level", "give a number from 0 to 15"))
}

pub fn network(text: &str) -> Result<Network, BadInput> {
    let text = text.trim();
    let is_allowed = |c: char| c.is_ascii_graphic() && c != '/';
    let remedy = "give an interface or RDMA device as in ib0, mlx5_0 or 'ens*', or a subnet as in 10.2.0.0/16";
    match text.parse::<IpNet>() {
        Ok(prefix) => Ok(Network::Prefix(prefix.trunc())),
        Err(_)
            if text.is_empty()
                || !text.chars().all(is_allowed)
                || text.parse::<IpAddr>().is_ok() =>
        {
            Err(invalid(text, "an interface or a subnet", remedy))
        }
        Err(_) => Ok(Network::Port(text.to_owned())),
    }
}

pub fn ports(text: &str) -> Result<RangeInclusive<u16>, BadInput> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let remedy = "give two numbers from 1 to 65535, the lower first, as in 40000-40100";
    match (low.trim().parse(), high.trim().parse()) {
        (Ok(low @ 1..), Ok(high)) if low <= high => Ok(low..=high),
        _ => Err(invalid(text, "a range of ports", remedy)),
    }
}

pub fn tolerance(text: &str) -> Result<Share, BadInput> {
    match quantity::percent(text)? {
        share @ Share(0.01..1.0) => Ok(share),
        _ => Err(invalid(
            text,
            "a valid tolerance",
            "give a percentage from 1 to 99, as in 15",
        )),
    }
}

pub fn ratio(text: &str) -> Result<Ratio, BadInput> {
    let (hosts, uplinks) = text.split_once(':').unwrap_or((text, "1"));
    let remedy = "give the hosts' capacity over the uplinks', as in 3 or 3:1; 1 is non-blocking";
    match [hosts, uplinks].map(|part| part.trim().parse::<f64>()) {
        [Ok(hosts @ 0.0..), Ok(uplinks)] if (1.0..=1000.0).contains(&(hosts / uplinks)) => {
            Ok(Ratio(hosts / uplinks))
        }
        _ => Err(invalid(text, "an oversubscription", remedy)),
    }
}

pub fn price(text: &str) -> Result<Price, BadInput> {
    let remedy = "write it as in 0.25, '$0.25' or 0.25EUR";
    text.parse().map_err(|_| invalid(text, "a price", remedy))
}

/// A bare port is on loopback. As with Prometheus's exporters, `:PORT` is on every address.
pub fn listen(text: &str) -> Result<SocketAddr, BadInput> {
    let address = match (text.parse(), text.strip_prefix(':').map(str::parse)) {
        (Ok(port), _) => Some((Ipv4Addr::LOCALHOST, port).into()),
        (_, Some(Ok(port))) => Some((Ipv4Addr::UNSPECIFIED, port).into()),
        _ => (text.to_socket_addrs().ok()).and_then(|found| found.min_by_key(SocketAddr::is_ipv6)),
    };
    let remedy = "write it as in 127.0.0.1:9477, or :9477 for every address";
    address.ok_or_else(|| invalid(text, "an address with a port", remedy))
}
