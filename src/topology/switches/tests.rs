use std::net::Ipv4Addr;

use itertools::iproduct;

use super::*;
use crate::model::fixture::{self, RAIL};
use crate::model::{Attachment, Change, Layout, Member};
use crate::units::Moment;
use crate::wire::probe::Endpoint;

const HOSTS_PER_LEAF: u8 = 2;

fn address(bytes: [u8; 4]) -> IpAddr {
    Ipv4Addr::from(bytes).into()
}

fn cluster(leaves: u8) -> Cluster {
    let member = |(leaf, host)| {
        let address = address([10, 0, leaf, host]);
        let port = "eth1".to_owned();
        let attachment = Attachment {
            subnet: Some(ipnet::IpNet::new(address, 24).unwrap().trunc()),
            endpoint: Endpoint {
                port: port.clone(),
                address,
                pinned: false,
            },
            port,
        };
        Member {
            attachments: vec![attachment],
            ..Member::default()
        }
    };
    let layout = Layout {
        members: iproduct!(0..leaves, 0..HOSTS_PER_LEAF)
            .map(member)
            .collect(),
        ..Layout::default()
    };
    let mut cluster = fixture::empty(layout.members.len());
    cluster.apply(&Change::Rail { rail: RAIL, layout }, Moment::START);
    cluster
}

/// The graph once every pair has been traced over each of `ways`. `hops` takes the two leaves and the way.
fn traced(
    leaves: u8,
    ways: u8,
    hops: impl Fn(u8, u8, u8) -> [[u8; 4]; 3],
) -> (Cluster, SwitchGraph) {
    let cluster = cluster(leaves);
    let leaf = |host: HostId| host.0 as u8 / HOSTS_PER_LEAF;
    let mut seen = Hops::default();
    for (from, to, way) in iproduct!(cluster.host_ids(), cluster.host_ids(), 0..ways) {
        if leaf(from) != leaf(to) {
            let hops = hops(leaf(from), leaf(to), way).map(|hop| Some(address(hop)));
            seen.record(
                Pair::new(from, to),
                &Path {
                    hops: hops.into(),
                    arrived: true,
                },
            );
        }
    }
    let graph = SwitchGraph::new(&cluster, RAIL, &seen);
    (cluster, graph)
}

fn sizes(graph: &SwitchGraph) -> (usize, usize) {
    (
        graph.switches.len(),
        graph.count_cables(graph.links().iter().copied()),
    )
}

/// The cables of the first leaf, as their two addresses.
fn uplinks(cluster: &Cluster, graph: &SwitchGraph) -> Vec<[Option<IpAddr>; 2]> {
    let leaf = graph.leaves()[0].switch.unwrap();
    let own = graph
        .links()
        .iter()
        .filter(|link| [link.from, link.to].contains(&leaf));
    let cables = own.map(|&link| graph.describe(cluster, link));
    cables
        .map(|cable| [cable.a.address, cable.b.address])
        .sorted()
        .dedup()
        .collect()
}

#[test]
fn interface_addresses_are_joined_into_switches_and_cables() {
    // In subnets of two addresses, and of four.
    for (leaves, [size, at_leaf, at_spine]) in iproduct!([2, 4], [[2, 0, 1], [4, 1, 2]]) {
        let (cluster, graph) = traced(leaves, 3, |from, to, spine| {
            [
                [10, 0, from, 254],
                [10, 1, from, size * spine + at_spine],
                [10, 1, to, size * spine + at_leaf],
            ]
        });
        assert_eq!(
            sizes(&graph),
            (usize::from(leaves) + 3, usize::from(leaves) * 3)
        );
        let ends =
            |spine| [at_leaf, at_spine].map(|end| Some(address([10, 1, 0, size * spine + end])));
        assert_eq!(uplinks(&cluster, &graph), [0, 1, 2].map(ends));
    }
}

#[test]
fn loopback_addresses_stay_apart_and_are_no_cable_ends() {
    let (cluster, graph) = traced(3, 3, |from, to, spine| {
        [[10, 0, from, 254], [10, 9, 0, 3 + spine], [10, 9, 0, to]]
    });
    assert_eq!(sizes(&graph), (6, 9));
    assert_eq!(uplinks(&cluster, &graph), [[None, None]]);
}

#[test]
fn parallel_cables_are_told_apart_by_their_addresses() {
    let (cluster, graph) = traced(3, 4, |from, to, way| {
        [
            [10, 0, from, 254],
            [10, 1, from, 2 * (way / 2) + 1],
            [10, 1, to, 2 * (way % 2)],
        ]
    });
    assert_eq!(sizes(&graph), (4, 6));
    let ends = |first| [first, first + 1].map(|end| Some(address([10, 1, 0, end])));
    assert_eq!(uplinks(&cluster, &graph), [0, 2].map(ends));
}

#[test]
fn subnets_are_leaves_until_a_trace_shows_one_router_between_them() {
    let cluster = cluster(3);
    let mut hops = Hops::default();
    let sizes = |hops: &Hops| {
        let graph = SwitchGraph::new(&cluster, RAIL, hops);
        Vec::from_iter(graph.leaves().iter().map(|leaf| leaf.hosts.len()))
    };
    assert_eq!(sizes(&hops), [2, 2, 2]);
    let path = Path {
        hops: vec![None],
        arrived: true,
    };
    hops.record(Pair::new(HostId(0), HostId(2)), &path);
    assert_eq!(sizes(&hops), [4, 2]);
}
