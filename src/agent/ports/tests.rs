//! The readers on fixtures and captures.

use super::addresses::Addresses;
use super::discover;
use super::port::{ReadDepth, SampledPort};
use crate::agent::fake_root::FakeRoot;
use crate::units::{BitsPerSec, Bytes};
use crate::wire::facts::{Link, PortKind, Verbs};
use crate::wire::ports::Counter;

fn ports(root: &FakeRoot, addresses: &[(&str, &str)]) -> Vec<SampledPort> {
    let addresses = addresses
        .iter()
        .map(|(name, network)| (name.to_string(), vec![network.parse().unwrap()]));
    discover::ports(root.path(), Addresses::from_iter(addresses), &[])
}

fn names(ports: &[SampledPort]) -> Vec<&str> {
    ports.iter().map(|port| port.facts.name.as_str()).collect()
}

fn interface(root: &FakeRoot, name: &str, files: &[(&str, &str)]) {
    let usual = [
        ("carrier", "1"),
        ("type", "1"),
        ("statistics/tx_bytes", "1000"),
        ("statistics/rx_bytes", "0"),
    ];
    let dir = format!("sys/class/net/{name}");
    root.put(&dir, &usual).put(&dir, files);
}

fn rdma_port(root: &FakeRoot, device: &str, files: &[(&str, &str)]) {
    let usual = [
        ("state", "4: ACTIVE"),
        ("rate", "200 Gb/sec (4X HDR)"),
        ("link_layer", "InfiniBand"),
        ("counters/port_xmit_data", "500"),
        ("counters/port_rcv_data", "0"),
    ];
    let dir = format!("sys/class/infiniband/{device}/ports/1");
    root.put(&dir, &usual).put(&dir, files);
}

fn sent(port: &mut SampledPort) -> Option<u64> {
    port.sample(ReadDepth::Quick)
        .traffic
        .map(|traffic| traffic.sent.0)
}

#[test]
fn veths_are_no_ports_and_a_flood_of_interfaces_is_capped() {
    let root = FakeRoot::new();
    interface(&root, "eth0", &[("device/vendor", "0x8086")]);
    interface(&root, "eth0v1", &[("device/physfn/vendor", "0x8086")]);
    interface(&root, "docker0", &[("bridge/stp_state", "0")]);
    let veths: Vec<_> = (0..300).map(|index| format!("cali{index}")).collect();
    veths.iter().for_each(|name| interface(&root, name, &[]));
    let with_veths_at = |network| {
        let own = [("eth0", "10.1.0.1/16"), ("docker0", "172.17.0.1/16")];
        ports(
            &root,
            &Vec::from_iter(veths.iter().map(|name| (name.as_str(), network)).chain(own)),
        )
    };
    let found = with_veths_at("fe80::1/64");
    assert_eq!(
        (names(&found), found[0].facts.kind),
        (vec!["docker0", "eth0"], PortKind::Bridge)
    );
    let flooded = with_veths_at("169.254.1.1/32");
    assert!(flooded.len() < 100 && names(&flooded).contains(&"eth0"));
}

#[test]
fn a_port_that_loses_its_address_stays_a_port() {
    let root = FakeRoot::new();
    interface(&root, "fab0", &[]);
    let known = ports(&root, &[("fab0", "fd00::1/64")]);
    assert_eq!(
        names(&discover::ports(root.path(), Addresses::new(), &known)),
        ["fab0"]
    );
}

#[test]
fn a_speed_that_is_not_known_is_none() {
    for (text, mbps) in [
        ("25000", Some(25_000)),
        ("-1", None),
        ("0", None),
        ("4294967295", None),
        ("", None),
    ] {
        let root = FakeRoot::new();
        interface(&root, "eth0", &[("speed", text)]);
        let link = ports(&root, &[("eth0", "10.1.0.1/16")])[0].facts.link;
        assert_eq!(
            (link.up, link.speed),
            (true, mbps.map(BitsPerSec::from_mbps)),
            "{text}"
        );
    }
}

#[test]
fn speed_is_read_only_now_and_then_or_when_the_link_changes() {
    let root = FakeRoot::new();
    interface(
        &root,
        "eth0",
        &[("speed", "10000"), ("carrier_changes", "5")],
    );
    let port = &mut ports(&root, &[("eth0", "10.1.0.1/16")])[0];
    let mut mbps_after = |files, depth| {
        interface(&root, "eth0", files);
        let sample = port.sample(depth);
        assert_eq!(sample.link_losses, Some(2));
        sample.link.speed.map(|speed| speed.0 / 1_000_000)
    };
    assert_eq!(
        mbps_after(&[("speed", "1000")], ReadDepth::Quick),
        Some(10_000)
    );
    assert_eq!(mbps_after(&[], ReadDepth::Full), Some(1000));
    assert_eq!(mbps_after(&[("carrier", "0")], ReadDepth::Quick), None);
    assert_eq!(mbps_after(&[("speed", "100")], ReadDepth::Quick), Some(100));
}

#[test]
fn a_bonds_members_carry_its_probes_and_its_vlans() {
    let root = FakeRoot::new();
    interface(
        &root,
        "bond0",
        &[("bonding/mode", "802.3ad 4"), ("lower_eth1", "")],
    );
    interface(&root, "bond0.7", &[("lower_bond0", "")]);
    interface(&root, "eth1", &[("bonding_slave/state", "active")]);
    root.link("sys/class/net/eth1/master", "sys/class/net/bond0");
    rdma_port(
        &root,
        "mlx5_bond_0",
        &[("link_layer", "Ethernet"), ("gid_attrs/ndevs/0", "bond0")],
    );
    let [bond, vlan, member] = &ports(&root, &[("bond0.7", "10.7.0.1/16")])[..] else {
        panic!()
    };
    assert_eq!(
        (
            bond.facts.kind,
            bond.facts.bond_mode.as_deref(),
            &bond.facts.parent
        ),
        (PortKind::Bond, Some("802.3ad"), &None)
    );
    assert_eq!(vlan.facts.rdma.as_ref().unwrap().device, "mlx5_bond_0");
    assert_eq!(member.carries, ["eth1", "bond0", "bond0.7"]);
}

#[test]
fn rdma_traffic_is_in_true_bytes_and_counted_once() {
    let root = FakeRoot::new();
    interface(&root, "eth1", &[("device/vendor", "0x15b3")]);
    rdma_port(
        &root,
        "mlx5_0",
        &[("link_layer", "Ethernet"), ("gid_attrs/ndevs/0", "eth1")],
    );
    interface(
        &root,
        "ib0",
        &[
            ("device/vendor", "0x15b3"),
            ("type", "32"),
            ("carrier", "0"),
        ],
    );
    rdma_port(&root, "mlx5_1", &[("../../device/net/ib0/dev_port", "0")]);
    rdma_port(
        &root,
        "mlx5_2",
        &[("counters/port_xmit_data", "N/A (no PMA)")],
    );
    rdma_port(
        &root,
        "mlx5_3",
        &[
            ("counters/port_xmit_data", "4294967295"),
            ("state", "2: INIT"),
        ],
    );
    let mut found = ports(&root, &[]);
    assert_eq!(names(&found), ["eth1", "ib0", "mlx5_2:1", "mlx5_3:1"]);
    assert_eq!(
        Vec::from_iter(found.iter_mut().map(sent)),
        [Some(3000), Some(2000), None, None]
    );
    // InfiniBand is up although its IP interface is not.
    assert_eq!(
        (found[1].facts.kind, found[1].facts.link.up),
        (PortKind::Infiniband, true)
    );
    let waiting = Link {
        unmanaged: true,
        ..Link::default()
    };
    assert_eq!(found[3].facts.link, waiting);
}

#[test]
fn rdma_bytes_are_found_in_each_drivers_counters_or_known_to_be_missing() {
    let sample = |files: &[(&str, &str)]| {
        let root = FakeRoot::new();
        let port = "sys/class/infiniband/rdma0/ports/1";
        root.put(port, &[("state", "4: ACTIVE"), ("link_layer", "Ethernet")]);
        root.put(port, files);
        let sample = ports(&root, &[])[0].sample(ReadDepth::Quick);
        (
            sample.traffic.map(|both| both.sent.0),
            sample.rdma_uncounted,
        )
    };
    let broadcom = [
        ("hw_counters/tx_bytes", "700"),
        ("hw_counters/rx_bytes", "1"),
    ];
    assert_eq!(sample(&broadcom), (Some(700), false));
    let intel = [
        ("hw_counters/ip4OutOctets", "500"),
        ("hw_counters/ip4InOctets", "1"),
        ("hw_counters/ip6OutOctets", "40"),
        ("hw_counters/ip6InOctets", "1"),
    ];
    assert_eq!(sample(&intel), (Some(540), false));
    assert_eq!(
        sample(&[("counters/port_xmit_data", "N/A (no PMA)")]),
        (None, true)
    );
    assert_eq!(
        sample(&[("../../parent", "eth0")]),
        (None, false),
        "Soft-RoCE"
    );
}

#[test]
fn efa_and_iwarp_devices_are_neither_infiniband_nor_roce() {
    let root = FakeRoot::new();
    rdma_port(&root, "efa_0", &[("link_layer", "Unknown")]);
    let iwarp = [("link_layer", "Ethernet"), ("../../node_type", "4: RNIC")];
    rdma_port(&root, "irdma0", &iwarp);
    rdma_port(&root, "mlx5_0", &[("../../node_type", "1: CA")]);
    let found = ports(&root, &[]).into_iter().map(|port| port.facts);
    assert_eq!(
        Vec::from_iter(found.map(|port| (port.kind, port.rdma.unwrap().verbs))),
        [
            (PortKind::Ethernet, Verbs::NoRc),
            (PortKind::Ethernet, Verbs::Iwarp),
            (PortKind::Infiniband, Verbs::Rc)
        ]
    );
}

#[test]
fn the_loss_that_a_driver_counts_as_it_loads_is_no_sign_of_a_link() {
    let had_link = |counts: &[(&str, &str)]| {
        let root = FakeRoot::new();
        interface(
            &root,
            "eth0",
            &[("carrier", "0"), ("device/vendor", "0x8086")],
        );
        root.put("sys/class/net/eth0", counts);
        ports(&root, &[])[0].facts.had_link
    };
    assert!(!had_link(&[
        ("carrier_down_count", "1"),
        ("carrier_up_count", "0")
    ]));
    assert!(had_link(&[
        ("carrier_down_count", "2"),
        ("carrier_up_count", "1")
    ]));
    assert!(!had_link(&[("carrier_changes", "1")]) && had_link(&[("carrier_changes", "3")]));
}

#[test]
fn captured_nics_read_as_they_were() {
    let Some(root) = FakeRoot::captured("procfs/sys.tar.gz", 0) else {
        return;
    };
    root.link(
        "sys/class/net/enp162s0f0np0",
        "sys/devices/pci0000:a2/0000:a2:00.0/net/enp162s0f0np0",
    );
    let found = ports(&root, &[]);
    let (nic, onboard) = (&found[0].facts, &found[1].facts);
    let gigabit = Link {
        up: true,
        speed: Some(BitsPerSec::from_mbps(1000)),
        ..Link::default()
    };
    assert_eq!(
        (onboard.name.as_str(), onboard.link, onboard.mtu),
        ("eth0", gigabit, Some(1500))
    );
    assert_eq!((onboard.numa_node, onboard.pcie), (None, None));
    assert_eq!(
        (nic.pci.as_deref(), nic.nic_model.as_deref(), nic.link),
        (Some("0000:a2:00.0"), Some("8086:159b"), Link::default())
    );
    let pcie = nic.pcie.unwrap();
    assert_eq!(
        (pcie.current.to_string().as_str(), pcie.current),
        ("16 GT/s x8", pcie.max)
    );
}

#[test]
fn captured_infiniband_has_four_active_ports() {
    let Some(root) = FakeRoot::captured("procfs/sys.tar.gz", 0) else {
        return;
    };
    let mut found = ports(&root, &[]);
    found.retain(|port| port.facts.kind == PortKind::Infiniband && port.facts.link.up);
    assert_eq!(
        names(&found),
        ["hfi1_0:1", "mlx4_0:1", "mlx4_0:2", "mlx5_0:1"]
    );
    let link = |port: &SampledPort| {
        (
            port.facts.link.speed.unwrap().0 / 1_000_000_000,
            port.facts.link.width.unwrap(),
        )
    };
    assert_eq!(
        Vec::from_iter(found.iter().map(link)),
        [(100, 4), (40, 4), (40, 4), (25, 1)]
    );
    let sample = found[3].sample(ReadDepth::Full);
    assert_eq!(sample.traffic.unwrap().sent, Bytes(11_523_046_035_392));
    assert!(sample.counters.contains(&(Counter::SymbolError, 0)));
    assert!(
        sample
            .counters
            .iter()
            .any(|(counter, _)| *counter == Counter::OutOfSequence)
    );
}
