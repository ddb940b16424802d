//! The entries under `hosts:` in a hosts.yaml.

use super::bmc_url::check_bmc_url;
use super::host_set::HostSet;
use super::host_term::{check_address, check_user, parse_port};
use super::listed_host::ListedHost;
use crate::input::yaml::Node;
use crate::input::{BadInput, quantity, quoted};
use crate::model::HostSpec;

const KEYS: [&str; 7] = [
    "names",
    "rack",
    "user",
    "port",
    "address",
    "bmc",
    "expect_bandwidth",
];
const MAX_NAME: usize = 64;

/// The hosts under `hosts:`, with their settings.
pub(super) fn read(
    entries: Node<'_>,
    mut expand: impl FnMut(&str) -> Result<Vec<ListedHost>, BadInput>,
) -> Result<HostSet, BadInput> {
    let mut all = HostSet::default();
    for entry in entries.items() {
        let (names, configured) = if entry.is_map() {
            details(entry)?
        } else {
            (entry, HostSpec::default())
        };
        let locate = |bad| entry.locate(bad);
        let mut count = 0;
        for expression in names.items() {
            for mut host in expression.parse(&mut expand)? {
                host.fill_in(&configured);
                check_agreement(&host.spec, &all).map_err(locate)?;
                all.insert(host).map_err(locate)?;
                count += 1;
            }
        }
        if configured.address.is_some() && count > 1 {
            return Err(locate(BadInput::new(
                format!("{count} hosts share one `address`"),
                "give each of them an entry of its own",
            )));
        }
    }
    Ok(all)
}

/// An entry's names, and its settings for them.
fn details(entry: Node<'_>) -> Result<(Node<'_>, HostSpec), BadInput> {
    let (mut names, mut configured) = (None, HostSpec::default());
    for field in entry.entries()? {
        let value = field.value;
        match field.name {
            "names" => names = Some(value).filter(|names| !names.is_null()),
            "rack" => configured.rack = Some(value.parse(|name| check_name("rack", name))?),
            "user" => configured.user = Some(value.parse(check_user)?),
            "port" => configured.port = Some(value.parse(parse_port)?),
            "address" => configured.address = Some(value.parse(check_address)?),
            "bmc" => configured.bmc = Some(value.parse(check_bmc_url)?),
            "expect_bandwidth" => configured.expect_bandwidth = Some(value.parse(quantity::rate)?),
            other => return Err(field.key.locate(BadInput::unknown("key", other, KEYS))),
        }
    }
    let nameless = || BadInput::new("the entry has no `names`", "add `names: n[1-4]` to it");
    Ok((names.ok_or_else(|| entry.locate(nameless()))?, configured))
}

/// `what` is a rack or a switch.
pub(super) fn check_name(what: &str, name: &str) -> Result<String, BadInput> {
    if (1..=MAX_NAME).contains(&name.chars().count()) && crate::text::printable(name) == name {
        return Ok(name.to_owned());
    }
    Err(BadInput::new(
        format!("{} can't be the name of a {what}", quoted(name)),
        format!("use 1 to {MAX_NAME} printable characters"),
    ))
}

/// A host may be in several entries, as long as they don't contradict each other.
fn check_agreement(new: &HostSpec, all: &HostSet) -> Result<(), BadInput> {
    fn differ<T: PartialEq>(old: &Option<T>, new: &Option<T>) -> bool {
        old.is_some() && new.is_some() && old != new
    }
    let key = match all.get(new) {
        Some(old) if differ(&old.rack, &new.rack) => "rack",
        Some(old) if differ(&old.user, &new.user) => "user",
        Some(old) if differ(&old.address, &new.address) => "address",
        Some(old) if differ(&old.bmc, &new.bmc) => "bmc",
        Some(old) if differ(&old.expect_bandwidth, &new.expect_bandwidth) => "expect_bandwidth",
        _ => return Ok(()),
    };
    let name = &new.name;
    Err(BadInput::new(
        format!("{name} has a different `{key}` in an earlier entry"),
        format!("remove it from one of the entries: end that entry's names with !{name}"),
    ))
}
