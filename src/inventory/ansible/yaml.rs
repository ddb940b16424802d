//! The YAML form, and the JSON that `ansible-inventory --list` prints.

use super::variables::{Location, VAULT, Variables};
use super::{ALL, Inventory};
use crate::input::BadInput;
use crate::input::yaml::{Entry, Node};

const GROUP_KEYS: [&str; 3] = ["hosts", "children", "vars"];
/// Where `ansible-inventory --list` puts the variables of hosts.
const META: &str = "_meta";

/// Whether these top-level keys are groups. In a hosts.yaml no such key holds a map.
pub fn recognises(keys: &[Entry<'_>]) -> bool {
    let is_group = |key: &Entry<'_>| {
        key.value.is_map() && (key.name == ALL || GROUP_KEYS.iter().any(|name| key.value.has(name)))
    };
    keys.iter()
        .any(|key| key.name == "plugin" || (key.name != "ignore" && is_group(key)))
}

pub fn read(keys: &[Entry<'_>]) -> Result<Inventory, BadInput> {
    if let Some(plugin) = keys.iter().find(|key| key.name == "plugin") {
        return Err(plugin.key.locate(BadInput::new(
            "this is a dynamic inventory, whose `plugin` only Ansible can run",
            "pipe `ansible-inventory -i FILE --list` into --hostfile -",
        )));
    }
    let mut inventory = Inventory::default();
    let (meta, groups): (Vec<&Entry<'_>>, _) = keys.iter().partition(|key| key.name == META);
    for key in groups {
        group(key.name, key.value, &mut inventory)?;
    }
    for meta in meta {
        for part in meta
            .value
            .entries()?
            .iter()
            .filter(|part| part.name == "hostvars")
        {
            hosts(ALL, part.value, &mut inventory)?;
        }
    }
    Ok(inventory)
}

fn group(name: &str, body: Node<'_>, inventory: &mut Inventory) -> Result<(), BadInput> {
    inventory.group(name);
    for part in body.entries()? {
        match part.name {
            "hosts" => hosts(name, part.value, inventory)?,
            "vars" => inventory
                .variables_of(name)
                .overlay(&variables(part.value)?),
            "children" => {
                for (child, body) in named(part.value)? {
                    inventory
                        .group(name)
                        .children
                        .push(child.text()?.to_owned());
                    if let Some(body) = body {
                        group(child.text()?, body, inventory)?;
                    }
                }
            }
            other => return Err(part.key.locate(BadInput::unknown("key", other, GROUP_KEYS))),
        }
    }
    Ok(())
}

fn hosts(group: &str, patterns: Node<'_>, inventory: &mut Inventory) -> Result<(), BadInput> {
    for (pattern, body) in named(patterns)? {
        let own = body.map(variables).transpose()?.unwrap_or_default();
        let location = Location::Yaml(pattern.position());
        pattern.parse(|text| inventory.add_hosts(group, text, own, location))?;
    }
    Ok(())
}

/// The keys of a map with their values, or else the names in a list.
fn named(node: Node<'_>) -> Result<Vec<(Node<'_>, Option<Node<'_>>)>, BadInput> {
    Ok(if node.is_map() {
        node.entries()?
            .iter()
            .map(|entry| (entry.key, Some(entry.value)))
            .collect()
    } else {
        node.items().map(|name| (name, None)).collect()
    })
}

fn variables(map: Node<'_>) -> Result<Variables, BadInput> {
    let mut variables = Variables::default();
    for Entry { name, value, .. } in map.entries()? {
        if !value.is_null() {
            variables.set(name, text_of(value), Location::Yaml(value.position()));
        }
    }
    Ok(variables)
}

/// `ansible-inventory --list` wraps vault values, and the text that a plugin has fetched.
fn text_of(value: Node<'_>) -> Result<&str, BadInput> {
    const FETCHED: &str = "__ansible_unsafe";
    if value.has("__ansible_vault") {
        return Ok(VAULT);
    }
    let inner = value.has(FETCHED).then(|| value.get(FETCHED)).transpose()?;
    inner.flatten().unwrap_or(value).text_without_location()
}
