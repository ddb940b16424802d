//! Parses the `ignore:` rules of a hosts.yaml, which turn known faults into notes.

use std::collections::BTreeSet;

use itertools::Itertools;
use strum::VariantNames;

use crate::input::BadInput;
use crate::input::yaml::Node;
use crate::inventory::{HostSet, ListedHost, Resolver};
use crate::model::settings::Ignore;
use crate::model::{HostId, Kind};

/// The rules that apply to `hosts`. The file may also name hosts that are not in this run.
pub fn rules(
    list: Node<'_>,
    hosts: &[ListedHost],
    resolver: &mut Resolver,
) -> Result<Vec<Ignore>, BadInput> {
    let (mut rules, mut run) = (Vec::new(), HostSet::default());
    run.add(hosts.iter().cloned())?;
    for item in list.items() {
        let (mut kinds, mut ids) = (vec![None], None);
        for entry in item.entries()? {
            match entry.name {
                "kind" => {
                    let parsed = entry.value.items().map(|node| node.parse(kind).map(Some));
                    kinds = parsed.process_results(|kinds| kinds.unique().collect())?;
                }
                "hosts" => ids = Some(ids_of(entry.value, &run, resolver)?),
                other => {
                    return Err(entry.key.locate(BadInput::unknown(
                        "key",
                        other,
                        ["kind", "hosts"],
                    )));
                }
            }
        }
        if kinds.is_empty() || (kinds == [None] && ids.is_none()) {
            return Err(item.locate(BadInput::new(
                "the rule names no kind of finding",
                "write it as in {kind: idle_power, hosts: node07}",
            )));
        }
        if ids.as_ref().is_none_or(|ids| !ids.is_empty()) {
            let hosts = std::iter::repeat(ids);
            rules.extend(
                kinds
                    .into_iter()
                    .zip(hosts)
                    .map(|(kind, hosts)| Ignore { kind, hosts }),
            );
        }
    }
    Ok(rules)
}

fn ids_of(
    names: Node<'_>,
    run: &HostSet,
    resolver: &mut Resolver,
) -> Result<Vec<HostId>, BadInput> {
    let mut ids = BTreeSet::new();
    for expression in names.items() {
        for host in expression.parse(|text| resolver.expand(text))? {
            ids.extend(run.indexes(host.spec()).map(|index| HostId(index as u32)));
        }
    }
    Ok(ids.into_iter().collect())
}

fn kind(name: &str) -> Result<Kind, BadInput> {
    let unknown = |_| BadInput::unknown("kind of finding", name, Kind::VARIANTS.iter().copied());
    name.parse().map_err(unknown)
}
