//! A drawing for Graphviz, with the faults in red. That of a small fabric also serves as a `--plan`.

use std::collections::HashSet;
use std::io::{self, Write};

use itertools::Itertools;

use super::FEW_HOSTS;
use crate::model::cabling::{AnyCable, Cabling};
use crate::model::{Cable, Cluster};
use crate::text::{counted, printable};
use crate::topology::wiring::{FOLDED_GRAPH, Graph};

/// With more, the ports' labels would cover each other.
const FEW_CABLES: usize = 128;
const FAULTY_NODE: &str = r##"color="#c62828", fillcolor="#ffcdd2", penwidth=2"##;
const FAULTY_EDGE: &str = r##"color="#c62828", fontcolor="#c62828", penwidth=3"##;

struct Drawing<'a> {
    cluster: &'a Cluster,
    cabling: &'a Cabling,
    faulty_nodes: HashSet<&'a str>,
    faulty_cables: HashSet<&'a Cable>,
    out: &'a mut dyn Write,
}

pub fn write(cluster: &Cluster, out: &mut dyn Write) -> io::Result<()> {
    let findings = Vec::from_iter(cluster.verdict().active().map(|seen| &seen.finding));
    let hosts = findings
        .iter()
        .flat_map(|it| it.blamed_hosts())
        .map(|&host| cluster.name(host));
    let switches = findings
        .iter()
        .flat_map(|it| &it.switches)
        .map(String::as_str);
    let drawing = Drawing {
        cluster,
        cabling: cluster.cabling(),
        faulty_nodes: hosts.chain(switches).collect(),
        faulty_cables: findings.iter().flat_map(|it| &it.cables).collect(),
        out,
    };
    drawing.write()
}

impl Drawing<'_> {
    fn write(mut self) -> io::Result<()> {
        let cabling = self.cabling;
        let is_small =
            self.cluster.hosts().len() <= FEW_HOSTS && AnyCable::all(cabling).count() <= FEW_CABLES;
        let (name, layout) = match is_small {
            true => ("fabtop", "rankdir=BT, ranksep=1.6, nodesep=0.5"),
            false => (
                FOLDED_GRAPH,
                "rankdir=LR, ranksep=4, nodesep=0.1, splines=false",
            ),
        };
        writeln!(
            self.out,
            "graph {name} {{\n  graph [{layout}, outputorder=edgesfirst];"
        )?;
        writeln!(
            self.out,
            r##"  node [shape=box, style="rounded,filled", fontname=Helvetica, color="#90a4ae", fillcolor="#eceff1"];"##
        )?;
        writeln!(
            self.out,
            r##"  edge [fontname=Helvetica, fontsize=8, color="#90a4ae"];"##
        )?;
        self.switches()?;
        if is_small {
            self.each_cable()?;
        } else {
            self.bundles()?;
        }
        writeln!(self.out, "}}")
    }

    fn switches(&mut self) -> io::Result<()> {
        let by_tier = self
            .cabling
            .switches
            .iter()
            .into_group_map_by(|switch| switch.tier);
        for (_, switches) in by_tier.into_iter().sorted_by_key(|(tier, _)| *tier) {
            writeln!(self.out, "  {{\n    rank=same;")?;
            for name in switches.iter().map(|switch| &*switch.name).sorted() {
                let style = match self.faulty_nodes.contains(name) {
                    true => FAULTY_NODE,
                    false => r##"color="#1565c0", fillcolor="#bbdefb""##,
                };
                writeln!(self.out, "    {} [{style}];", quote(name))?;
            }
            writeln!(self.out, "  }}")?;
        }
        Ok(())
    }

    fn each_cable(&mut self) -> io::Result<()> {
        let hosts = self.cluster.host_ids().map(|host| self.cluster.name(host));
        for name in hosts.filter(|name| self.faulty_nodes.contains(name)) {
            writeln!(self.out, "  {} [{FAULTY_NODE}];", quote(name))?;
        }
        for cable in AnyCable::all(self.cabling).map(|cable| cable.describe(self.cabling)) {
            let ports = [("taillabel", &cable.a.port), ("headlabel", &cable.b.port)].into_iter();
            let labels =
                ports.filter_map(|(key, port)| Some(format!("{key}={}", quote(port.as_ref()?))));
            let style = self
                .faulty_cables
                .contains(&cable)
                .then(|| FAULTY_EDGE.to_owned());
            self.edge(
                &cable.a.node,
                &cable.b.node,
                &labels.chain(style).join(", "),
            )?;
        }
        Ok(())
    }

    /// One line for the cables between two switches, and one box for the healthy hosts of a leaf.
    fn bundles(&mut self) -> io::Result<()> {
        let (cabling, graph) = (self.cabling, Graph::new(self.cabling));
        writeln!(self.out, "  edge [tailport=e, headport=w];")?;
        let bundles = cabling
            .cables
            .iter()
            .into_group_map_by(|it| [it.lower(), it.upper()]);
        for (ends, cables) in bundles.into_iter().sorted_by_key(|(ends, _)| *ends) {
            let is_faulty = cables
                .iter()
                .any(|it| self.faulty_cables.contains(&cabling.describe(it)));
            let style = if is_faulty {
                FAULTY_EDGE.into()
            } else {
                format!("penwidth={:.1}", (cables.len() as f64).sqrt() / 2.0)
            };
            self.edge(&cabling[ends[0]].name, &cabling[ends[1]].name, &style)?;
        }
        for switch in cabling.switch_indices() {
            let described = graph
                .host_cables(switch)
                .iter()
                .map(|it| cabling.describe_host_cable(it));
            let (faulty, healthy): (Vec<_>, Vec<_>) =
                described.partition(|it| self.faulty_cables.contains(it));
            for Cable { a, b } in faulty {
                writeln!(self.out, "  {} [{FAULTY_NODE}];", quote(&a.node))?;
                self.edge(&a.node, &b.node, FAULTY_EDGE)?;
            }
            if !healthy.is_empty() {
                let (leaf, label) = (&cabling[switch].name, counted(healthy.len(), "host port"));
                let hosts = format!("the hosts of {leaf}");
                writeln!(self.out, "  {} [label={}];", quote(&hosts), quote(&label))?;
                self.edge(&hosts, leaf, "")?;
            }
        }
        Ok(())
    }

    fn edge(&mut self, lower: &str, upper: &str, attributes: &str) -> io::Result<()> {
        writeln!(
            self.out,
            "  {} -- {} [{attributes}];",
            quote(lower),
            quote(upper)
        )
    }
}

/// A string that Graphviz shows as it is.
fn quote(text: &str) -> String {
    format!(
        "\"{}\"",
        printable(text).replace('\\', r"\\").replace('"', "\\\"")
    )
}
