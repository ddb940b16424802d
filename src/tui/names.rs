//! Hosts' names and other text from outside, made fit for the screen and, on a public one, masked.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use crate::model::{Cluster, HostId};
use crate::text::printable;
use crate::{hostlist, inventory};

const HIDDEN: &str = "•••";

#[derive(Clone, Debug)]
pub struct Names {
    labels: Vec<String>,
    longest: u16,
    /// What stands in for each name that must not show.
    mask: Option<HashMap<String, String>>,
}

impl Names {
    /// The real names, less a domain that they all share.
    pub fn real(cluster: &Cluster) -> Self {
        let names = || cluster.hosts.iter().map(|host| host.spec.name.as_str());
        let split = |name| str::split_once(name, '.').filter(|_| is_domain_name(name));
        let mut domains = names().map(|name| Some(split(name)?.1));
        let shared = matches!(domains.all_equal_value(), Ok(Some(_)));
        let label = |name| {
            split(name)
                .filter(|_| shared)
                .map_or(name, |(short, _)| short)
        };
        Self::new(
            names().map(|name| printable(label(name)).into()).collect(),
            None,
        )
    }

    /// Hosts and racks go by their numbers.
    pub fn masked(cluster: &Cluster) -> Self {
        let digits = cluster.hosts.len().to_string().len();
        let alias = |host: HostId| format!("host{:0digits$}", host.0 + 1);
        let specs = || cluster.hosts.iter().map(|host| &host.spec);
        let racks = specs().filter_map(|spec| spec.rack.clone()).unique();
        let mut mask: HashMap<_, _> = racks.zip((1..).map(|n| format!("rack{n}"))).collect();
        for (host, spec) in cluster.host_ids().zip(specs()) {
            mask.extend(spec.user.clone().map(|user| (user, HIDDEN.to_owned())));
            mask.extend(spec.address.clone().map(|address| (address, alias(host))));
        }
        mask.extend(
            cluster
                .host_ids()
                .map(|host| (cluster.name(host).to_owned(), alias(host))),
        );
        Self::new(cluster.host_ids().map(alias).collect(), Some(mask))
    }

    fn new(labels: Vec<String>, mask: Option<HashMap<String, String>>) -> Self {
        let longest = labels.iter().map(|label| label.width()).max().unwrap_or(0);
        Self {
            longest: longest.min(200) as u16,
            labels,
            mask,
        }
    }

    pub fn of(&self, host: HostId) -> &str {
        &self.labels[host.index()]
    }

    pub fn folded(&self, hosts: &[HostId]) -> String {
        hostlist::fold(hosts.iter().map(|&host| self.of(host)))
    }

    pub fn longest(&self) -> u16 {
        self.longest
    }

    /// Any text that fabtop's own source doesn't hold must pass through here.
    pub fn text(&self, text: &str) -> String {
        let text = printable(text);
        let Some(mask) = &self.mask else {
            return text.into();
        };
        let mut in_brackets = false;
        let runs = text.chars().chunk_by(|&c| {
            in_brackets = c == '[' || (in_brackets && c != ']' && c != ' ');
            in_brackets || c.is_alphanumeric() || "-_.:@]".contains(c)
        });
        let runs = runs.into_iter().map(|(_, run)| run.collect::<String>());
        runs.map(|run| {
            let word = run.trim_end_matches(['.', ':']);
            format!("{}{}", mask_word(mask, word), &run[word.len()..])
        })
        .collect()
    }
}

fn mask_word(mask: &HashMap<String, String>, word: &str) -> String {
    let is_address = word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok();
    let is_mac = word.matches(':').count() >= 5;
    if let Some(alias) = mask.get(word) {
        alias.clone()
    } else if is_address || is_mac || word.contains('@') {
        HIDDEN.to_owned()
    } else if let Some((host, port)) = word.split_once(':') {
        format!("{}:{}", mask_word(mask, host), mask_word(mask, port))
    } else if word.contains('[') {
        mask_range(mask, word).unwrap_or_else(|| HIDDEN.to_owned())
    } else if is_domain_name(word) {
        HIDDEN.to_owned()
    } else {
        word.to_owned()
    }
}

/// `n[03-05]` as `host[3-5]`.
fn mask_range(mask: &HashMap<String, String>, range: &str) -> Option<String> {
    let hosts = inventory::expand(range).ok()?;
    let aliases: Option<Vec<_>> = hosts
        .iter()
        .map(|host| Some(mask.get(&host.spec().name)?.as_str()))
        .collect();
    Some(hostlist::fold(aliases?))
}

fn is_domain_name(word: &str) -> bool {
    word.rsplit_once('.')
        .is_some_and(|(_, last)| last.starts_with(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::model::HostSpec;

    fn cluster(names: &[&str]) -> Cluster {
        let spec = |name: &&str| HostSpec {
            rack: Some("hall-b".into()),
            ..HostSpec::named(*name)
        };
        Cluster::new(
            names.iter().map(spec).collect(),
            Default::default(),
            UNIX_EPOCH,
        )
    }

    #[test]
    fn only_a_domain_that_all_share_is_left_out() {
        let first = |names| Names::real(&cluster(names)).of(HostId(0)).to_owned();
        assert_eq!(first(&["a.hpc.test", "b.hpc.test"]), "a");
        assert_eq!(first(&["a.hpc.test", "a.lab.test"]), "a.hpc.test");
        assert_eq!(first(&["10.0.0.1", "11.0.0.1"]), "10.0.0.1");
    }

    #[test]
    fn the_mask_finds_names_however_they_are_written() {
        let names = Names::masked(&cluster(&["gpu7", "gpu8", "gpu10", "login"]));
        for (text, masked) in [
            (
                "gpu7 sends at 4.8 Gb/s to gpu10.",
                "host1 sends at 4.8 Gb/s to host3.",
            ),
            ("gpu[7-8,10],login: refused", "host[1-3],host4: refused"),
            (
                "gpu8's port gpu8:eth1 (hall-b)",
                "host2's port host2:eth1 (rack1)",
            ),
            ("ops@gpu7 via jump.site.test", "••• via •••"),
            ("10.2.0.7:22, [fd00::7]:22, 10.2.0.0/16", "•••, •••, •••/16"),
            ("02:00:00:00:00:03 at 09:30:01", "••• at 09:30:01"),
        ] {
            assert_eq!(names.text(text), masked);
        }
    }
}
