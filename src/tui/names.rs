//! Host, rack and switch names as the screen shows them: real, or masked for `--kiosk`.

use std::collections::HashMap;

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::flag_hints::FlagHints;
use crate::hostlist;
use crate::model::{Cluster, HostId, Name, Sentence};
use crate::text::printable;

const HIDDEN: &str = "•••";

#[derive(Clone, Debug)]
pub struct Names {
    labels: Vec<String>,
    longest: u16,
    /// Only if names are masked.
    aliases: Option<Aliases>,
    pub flag_hints: FlagHints,
}

/// By real name.
#[derive(Clone, Debug)]
struct Aliases {
    racks: HashMap<String, String>,
    switches: HashMap<String, String>,
}

impl Names {
    /// The real names, less a domain that they all share.
    pub fn real(cluster: &Cluster) -> Self {
        let names = || cluster.hosts().iter().map(|host| host.spec.name.as_str());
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
        let digits = cluster.hosts().len().to_string().len();
        let alias = |host: HostId| format!("host{:0digits$}", host.0 + 1);
        let racks = cluster
            .hosts()
            .iter()
            .filter_map(|host| host.spec.rack.clone());
        let racks = racks.unique().zip((1..).map(|n| format!("rack{n}")));
        let aliases = Aliases {
            racks: racks.collect(),
            switches: HashMap::new(),
        };
        Self::new(cluster.host_ids().map(alias).collect(), Some(aliases))
    }

    /// Traces find switches during the run, so each gets its number when it is first mentioned.
    pub fn mask_new_switches(&mut self, cluster: &Cluster) {
        let Some(Aliases { switches, .. }) = &mut self.aliases else {
            return;
        };
        let verdict = cluster.verdict();
        let summaries = verdict.findings.iter().map(|seen| &seen.finding.summary);
        let notes = verdict.notes.iter().chain(&verdict.not_tested);
        let sentences = (summaries.chain(notes.map(|note| &note.text)))
            .chain(cluster.log().iter().map(|entry| &entry.text));
        let drawn = cluster.cabling().switches.iter().map(|it| it.name.as_str());
        for name in drawn.chain(sentences.flat_map(Sentence::switches)) {
            if !switches.contains_key(name) {
                switches.insert(name.to_owned(), format!("switch{}", switches.len() + 1));
            }
        }
    }

    fn new(labels: Vec<String>, aliases: Option<Aliases>) -> Self {
        let longest = labels.iter().map(|label| label.width()).max().unwrap_or(0);
        Self {
            longest: longest.min(200) as u16,
            labels,
            flag_hints: match aliases {
                Some(_) => FlagHints::None,
                None => FlagHints::AllBut(Vec::new()),
            },
            aliases,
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

    /// Whether masking would leave nothing of the sentence.
    pub fn hides(&self, sentence: &Sentence) -> bool {
        self.aliases.is_some() && sentence.is_private()
    }

    /// Fit for the screen: with no useless hint at a flag, and with its names masked if need be.
    pub fn sentence(&self, sentence: &Sentence) -> String {
        let Some(aliases) = &self.aliases else {
            return self.flag_hints.apply(&printable(sentence));
        };
        let alias = |rack: &String| aliases.racks.get(rack).map_or(HIDDEN, String::as_str);
        let masked = sentence.with_names(|name| match name {
            Name::Hosts(hosts) => self.folded(hosts),
            Name::Racks(racks) => hostlist::fold(racks.iter().map(alias)),
            Name::Switch(name) => aliases
                .switches
                .get(name)
                .map_or(HIDDEN, String::as_str)
                .into(),
            Name::Private => HIDDEN.to_owned(),
        });
        // A hidden reason at the end says nothing.
        let shown = masked.strip_suffix(&format!(": {HIDDEN}"));
        (self.flag_hints).apply(&printable(shown.unwrap_or(&masked)))
    }
}

fn is_domain_name(word: &str) -> bool {
    word.rsplit_once('.')
        .is_some_and(|(_, last)| last.starts_with(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::model::{HostSpec, sentence};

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
    fn names_are_masked_and_words_that_are_spelled_like_one_are_not() {
        let cluster = cluster(&["gpu7", "gpu8", "sends", "login"]);
        let sentence = sentence![
            cluster.hosts_named(&[0, 1, 2].map(HostId)),
            " sends\x1b to rack ",
            Sentence::racks(["hall-b"]),
            ": ",
            Sentence::private("ops@jump.site.test")
        ];
        let shown = [Names::masked, Names::real].map(|names| names(&cluster).sentence(&sentence));
        let expected = [
            "host[1-3] sends? to rack rack1",
            "gpu[7-8],sends sends? to rack hall-b: ops@jump.site.test",
        ];
        assert_eq!(shown, expected);
    }
}
