//! The settings in which hosts differ from their peers.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Cluster, HostId, RailId};
use crate::wire::setting::{BOOT_OPTIONS, Setting, SettingArea, is_same_value, size_value};

/// Fewer hosts of one kind are more likely faulty than another kind, and are compared with the largest group.
const FEWEST_OF_A_KIND: usize = 3;

/// Recordings store it by field name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub area: SettingArea,
    /// As in [`ComparedSetting`].
    pub setting: String,
    pub rail: Option<RailId>,
    /// Sorted.
    pub hosts: Vec<HostId>,
    pub value: String,
    pub usual: String,
    /// How many peers have the usual value.
    pub peers: usize,
}

/// A setting under a name that is the same on each host.
pub struct ComparedSetting<'a> {
    pub area: SettingArea,
    /// A port's starts with the port's usual name: `eth1 tso`.
    pub name: Cow<'a, str>,
    pub rail: Option<RailId>,
    pub value: Cow<'a, str>,
}

impl From<Setting> for ComparedSetting<'_> {
    fn from(setting: Setting) -> Self {
        Self {
            area: setting.area,
            name: setting.name.into(),
            rail: None,
            value: setting.value.into(),
        }
    }
}

impl Cluster {
    /// As the survey last worked them out.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    pub fn differences_of(&self, host: HostId) -> impl Iterator<Item = &Difference> {
        let all = self.differences.iter();
        all.filter(move |difference| difference.hosts.binary_search(&host).is_ok())
    }

    /// The host's own settings, and those of its ports on the rails.
    pub fn host_settings(&self, host: HostId) -> Vec<ComparedSetting<'_>> {
        use SettingArea::{Hardware, System};
        let known = &self[host];
        let Some(facts) = &known.facts else {
            return Vec::new();
        };
        let of_facts = [
            (
                System,
                "kernel",
                Some(facts.kernel.clone()).filter(|it| !it.is_empty()),
            ),
            (Hardware, "CPU model", facts.cpu_model.clone()),
            (
                Hardware,
                "CPUs",
                (facts.cpus > 0).then(|| facts.cpus.to_string()),
            ),
            (Hardware, "memory", facts.memory.map(size_value)),
            (
                Hardware,
                "GPUs",
                known.power.gpu_count().map(|count| count.to_string()),
            ),
        ];
        let of_facts = of_facts.into_iter();
        let of_facts = of_facts
            .filter_map(|(area, name, value)| Some(Setting::new(area, name, value?).into()));
        let mut ports = HashMap::new();
        let read = facts.settings.iter().filter_map(|setting| {
            let (name, rail) = match &setting.port {
                None => (Cow::from(&setting.name), None),
                Some(port) => {
                    let (rail, port) = (*ports
                        .entry(port)
                        .or_insert_with(|| self.usual_port(host, port)))?;
                    (format!("{port} {}", setting.name).into(), Some(rail))
                }
            };
            let (area, value) = (setting.area, Cow::from(&setting.value));
            Some(ComparedSetting {
                area,
                name,
                rail,
                value,
            })
        });
        of_facts.chain(read).collect()
    }

    /// The rail that a port carries, and what the port is called on most hosts.
    fn usual_port<'a>(&'a self, host: HostId, port: &'a str) -> Option<(RailId, &'a str)> {
        let rail = self.rail_carried_by(host, port)?;
        let is_only_port = self[rail].layout.ports(host).eq([port]);
        Some((
            rail,
            if is_only_port {
                &self[rail].layout.port_name
            } else {
                port
            },
        ))
    }
}

/// The likeliest causes of a fault come first.
pub fn find(cluster: &Cluster) -> Vec<Difference> {
    let mut groups = cluster.hosts_by_hardware();
    groups.sort_by_key(|group| Reverse(group.len()));
    let odd = groups.extract_if(groups.len().min(1).., |group| {
        group.len() < FEWEST_OF_A_KIND
    });
    let odd = odd.flatten().collect_vec();
    groups
        .iter_mut()
        .take(1)
        .for_each(|largest| largest.extend(&odd));

    let mut values = BTreeMap::<_, Vec<_>>::new();
    let grouped = (groups.iter().enumerate())
        .flat_map(|(group, hosts)| hosts.iter().map(move |&host| (host, group)));
    for (host, group) in grouped.sorted() {
        for ComparedSetting {
            area,
            name,
            rail,
            value,
        } in cluster.host_settings(host)
        {
            // The hardware is what makes the groups, so it is compared across them.
            let group = (area != SettingArea::Hardware).then_some(group);
            values
                .entry((area, name, rail, group))
                .or_default()
                .push((host, value));
        }
    }
    let mut differences = Vec::new();
    for ((area, name, rail, _), mut values) in values {
        if name == BOOT_OPTIONS {
            drop_each_hosts_own_options(&mut values);
        }
        let mut classes = by_value(values).into_iter();
        let Some((usual, peers)) = classes.next() else {
            continue;
        };
        differences.extend(classes.map(|(value, hosts)| Difference {
            area,
            setting: name.to_string(),
            rail,
            hosts,
            value: value.into_owned(),
            usual: usual.to_string(),
            peers: peers.len(),
        }));
    }
    differences
}

/// The commonest value first.
fn by_value(values: Vec<(HostId, Cow<'_, str>)>) -> Vec<(Cow<'_, str>, Vec<HostId>)> {
    let mut classes = Vec::<(Cow<'_, str>, Vec<HostId>)>::new();
    for (host, value) in values {
        match classes
            .iter_mut()
            .find(|(known, _)| is_same_value(known, &value))
        {
            Some((_, hosts)) => hosts.push(host),
            None => classes.push((value, vec![host])),
        }
    }
    classes.sort_by_key(|(_, hosts)| Reverse(hosts.len()));
    classes
}

/// An option with another value on nearly each host, such as a node's number, differs by nature.
fn drop_each_hosts_own_options(lines: &mut [(HostId, Cow<'_, str>)]) {
    let options = lines.iter().flat_map(|(_, line)| line.split(' ')).unique();
    let values_by_name = options
        .filter_map(|option| option.split_once('='))
        .counts_by(|(name, _)| name.to_owned());
    let most_repeats = |name: &str| {
        let count = |line: &str| line.split(' ').filter(|it| option_name(it) == name).count();
        lines.iter().map(|(_, line)| count(line)).max().unwrap_or(1)
    };
    let is_own = |(name, values): &(String, usize)| {
        let hosts_worth = values / most_repeats(name);
        hosts_worth >= FEWEST_OF_A_KIND && hosts_worth * 2 > lines.len()
    };
    let own: HashSet<_> = values_by_name
        .into_iter()
        .filter(is_own)
        .map(|(name, _)| name)
        .collect();
    for (_, line) in lines {
        *line = line
            .split(' ')
            .filter(|it| !own.contains(option_name(it)))
            .join(" ")
            .into();
    }
}

fn option_name(option: &str) -> &str {
    option.split_once('=').map_or(option, |(name, _)| name)
}

/// Two values of a setting as they are shown: of boot options, only those that the other lacks.
pub fn contrasted(setting: &str, [a, b]: [&str; 2]) -> [String; 2] {
    let extra = |own: &str, other: &str| {
        own.split(' ')
            .filter(|it| !other.split(' ').contains(it))
            .join(" ")
    };
    match (setting == BOOT_OPTIONS).then(|| [extra(a, b), extra(b, a)]) {
        Some(extras) if extras != ["", ""] => extras.map(|it| {
            if it.is_empty() {
                "no such option".to_owned()
            } else {
                it
            }
        }),
        _ => [a, b].map(str::to_owned),
    }
}

impl Difference {
    /// `eth1 tso: off, where 7 peers have on`
    pub fn describe(&self) -> String {
        let [value, usual] = contrasted(&self.setting, [&self.value, &self.usual]);
        let peers = match self.peers {
            1 => "1 peer has".to_owned(),
            count => format!("{count} peers have"),
        };
        format!("{}: {value}, where {peers} {usual}", self.setting)
    }

    /// The same difference, with the `hosts` that have the usual value as the odd ones.
    pub fn reversed(&self, hosts: Vec<HostId>) -> Self {
        Self {
            hosts,
            value: self.usual.clone(),
            usual: self.value.clone(),
            peers: self.hosts.len(),
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Change, fixture};
    use crate::units::{Bytes, Moment};
    use crate::wire::facts::HostFacts;

    const GIB: u64 = 1 << 30;

    fn differences(count: usize, change: impl Fn(u32, &mut HostFacts)) -> Vec<String> {
        let mut cluster = fixture::empty(count as _);
        for host in cluster.host_ids() {
            let mut facts = Box::new(HostFacts {
                kernel: "6.8.0".to_owned(),
                memory: Some(Bytes(1000 * GIB + u64::from(host.0) * GIB / 8)),
                ..HostFacts::default()
            });
            change(host.0 + 1, &mut facts);
            cluster.apply(&Change::Facts { host, facts }, Moment::START);
            let sample = Box::default();
            cluster.apply(&Change::Power { host, sample }, Moment::START);
        }
        let line = |it: &Difference| format!("{} {}", cluster.names(&it.hosts), it.describe());
        find(&cluster).iter().map(line).collect()
    }

    #[test]
    fn what_differs_by_nature_or_is_unknown_is_no_difference() {
        let found = differences(6, |number, facts| {
            let options = format!("console=tty0 console=ttyS0 nid={number} quiet");
            let setting = Setting::new(SettingArea::System, BOOT_OPTIONS, options);
            facts.settings.extend((number > 1).then_some(setting));
            facts.memory = facts.memory.filter(|_| number != 2);
        });
        assert_eq!(found, [""; 0]);
    }

    #[test]
    fn a_boot_option_and_a_lost_dimm_are_differences() {
        let found = differences(6, |number, facts| {
            let options = if number == 3 {
                "nid=3 nosmt quiet".to_owned()
            } else {
                format!("nid={number} quiet")
            };
            facts
                .settings
                .push(Setting::new(SettingArea::System, BOOT_OPTIONS, options));
            facts.memory = facts
                .memory
                .map(|size| if number == 5 { Bytes(969 * GIB) } else { size });
        });
        let expected = [
            "n3 boot options: nosmt, where 5 peers have no such option",
            "n5 memory: 969.00 GiB, where 5 peers have 1000.00 GiB",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn another_kind_of_host_has_its_own_norm_and_a_lone_host_has_none() {
        let found = differences(9, |number, facts| {
            let (model, kernel) = match number {
                1..=5 => ("Xeon", "6.8.0"),
                6..=8 => ("EPYC", "5.14.0"),
                _ => ("Grace", "6.5.0"),
            };
            (facts.cpu_model, facts.kernel) = (Some(model.to_owned()), kernel.to_owned());
        });
        let expected = [
            "n9 kernel: 6.5.0, where 5 peers have 6.8.0",
            "n[6-8] CPU model: EPYC, where 5 peers have Xeon",
            "n9 CPU model: Grace, where 5 peers have Xeon",
        ];
        assert_eq!(found, expected);
    }
}
