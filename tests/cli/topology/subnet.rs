//! A made-up InfiniBand subnet, written as `ibnetdiscover` writes it. A benchmark includes this file too.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::iproduct;

#[derive(Clone, Debug)]
pub struct Link {
    /// Each end's description and port. That of a NIC has a space in it.
    pub ends: [(String, usize); 2],
    pub rate: &'static str,
}

#[derive(Clone, Debug, Default)]
pub struct Subnet {
    pub links: Vec<Link>,
    last_ports: BTreeMap<String, usize>,
}

impl Subnet {
    /// Each group of `hosts` has one leaf for each rail, and each leaf has a cable to each spine.
    pub fn rail_optimised(groups: usize, hosts: usize, rails: usize, spines: usize) -> Self {
        let mut subnet = Self::default();
        for (group, rail) in iproduct!(0..groups, 0..rails) {
            let leaf = format!("leaf{}", group * rails + rail + 1);
            for host in 1..=hosts {
                subnet.connect(&format!("n{} mlx5_{rail}", group * hosts + host), &leaf);
            }
            for spine in 1..=spines {
                subnet.connect(&leaf, &format!("spine{spine}"));
            }
        }
        subnet
    }

    pub fn connect(&mut self, lower: &str, upper: &str) {
        let ends = [lower, upper].map(|node| {
            let port = self.last_ports.entry(node.to_owned()).or_default();
            *port += 1;
            (node.to_owned(), *port)
        });
        self.links.push(Link {
            ends,
            rate: "4xNDR",
        });
    }

    pub fn text(&self) -> String {
        let ids: BTreeMap<_, _> = self.last_ports.keys().zip(1..).collect();
        let id = |node: &String| {
            format!(
                "{}-{:016x}",
                if node.contains(' ') { 'H' } else { 'S' },
                ids[node]
            )
        };
        let mut records = BTreeMap::<_, String>::new();
        for (Link { ends, rate }, near) in iproduct!(&self.links, 0..2) {
            let ((node, port), (peer, peer_port)) = (&ends[near], &ends[1 - near]);
            let record = records.entry(node).or_insert_with(|| {
                let kind = if node.contains(' ') {
                    "Ca\t1"
                } else {
                    "Switch\t64"
                };
                format!(
                    "\nvendid=0x2c9\n{kind} \"{}\"\t\t# \"{node}\" lid 1\n",
                    id(node)
                )
            });
            _ = writeln!(
                record,
                "[{port}]\t\"{}\"[{peer_port}]\t\t# \"{peer}\" lid 2 {rate}",
                id(peer)
            );
        }
        records.into_values().collect()
    }
}
