//! The entries under `switches:` in a hosts.yaml.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::hosts_yaml::check_name;
use crate::input::yaml::Node;
use crate::input::{BadInput, quoted};
use crate::model::{SwitchPrefixes, SwitchSpec};

const EXAMPLE: &str = "leaf2: [10.90.2.254, 10.91.32.0/24]";

pub fn read_switches(map: Node<'_>) -> Result<Vec<SwitchSpec>, BadInput> {
    if !map.is_map() && !map.is_null() {
        return Err(map.locate(BadInput::new(
            "`switches` must give each switch's name and its addresses",
            format!("indent a line for each switch, with no dash, as in {EXAMPLE}"),
        )));
    }
    let (entries, mut taken) = (map.entries()?, SwitchPrefixes::default());
    let mut switches = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let name = entry.key.parse(|name| check_name("switch", name))?;
        let mut listed = HashSet::new();
        let mut take = |text: &str| {
            let prefix = parse_prefix(text)?;
            if !listed.insert(prefix) {
                let cause = format!("{} is given twice", quoted(text));
                return Err(BadInput::new(cause, "keep one of the two"));
            }
            taken
                .insert(prefix, index)
                .map_err(|(theirs, owner)| shared(prefix, theirs, entries[owner].name))?;
            Ok(prefix)
        };
        let addresses = (entry.value.items())
            .map(|item| item.parse(|text| take(text).map_err(|bad| bad.about(&name))))
            .collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() {
            return Err(entry.key.locate(BadInput::new(
                format!("the switch {} has no address", quoted(&name)),
                format!("list its addresses or prefixes, as in {EXAMPLE}"),
            )));
        }
        switches.push(SwitchSpec { name, addresses });
    }
    Ok(switches)
}

/// A prefix, or an address as the prefix that holds only it.
fn parse_prefix(text: &str) -> Result<IpNet, BadInput> {
    let malformed = || {
        BadInput::new(
            format!("{} is not an IP address or a prefix", quoted(text)),
            "write each as in 10.90.2.254, 10.91.32.0/24 or fd00:2::/64, in a list with commas",
        )
    };
    // ipnet's own parser would accept 010.0.0.1, which other tools read as octal.
    let (address, length) = text.split_once('/').unzip();
    let address: IpAddr = address.unwrap_or(text).parse().map_err(|_| malformed())?;
    let Some(length) = length else {
        return Ok(address.into());
    };
    let length = length.parse().map_err(|_| malformed())?;
    let prefix = IpNet::new(address, length).map_err(|_| malformed())?;
    // An interface's 10.91.35.1/31 would also claim the far end of its cable.
    if prefix != prefix.trunc() {
        return Err(BadInput::new(
            format!("{} may mean one address or its whole subnet", quoted(text)),
            format!("write {address} or {}", prefix.trunc()),
        ));
    }
    Ok(prefix)
}

fn shared(own: IpNet, theirs: IpNet, owner: &str) -> BadInput {
    let written = |prefix: IpNet| match prefix.prefix_len() == prefix.max_prefix_len() {
        true => quoted(&prefix.addr().to_string()),
        false => quoted(&prefix.to_string()),
    };
    let cause = match own == theirs {
        true => format!("{} is also given to {owner}", written(own)),
        false => format!("{} overlaps {} of {owner}", written(own), written(theirs)),
    };
    BadInput::new(
        cause,
        "give each address to one switch; the two ends of a cable each have their own",
    )
}
