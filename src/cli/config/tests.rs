use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::CommandFactory;

use super::{Config, resolve};
use crate::cli::flags::Cli;
use crate::launch::Launcher;
use crate::model::settings::{Ignore, Network, Origin, Probes};
use crate::model::{HostId, HostSpec, Kind};
use crate::report::Format;
use crate::units::{BitsPerSec, Share};

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/hosts/files")
}

fn try_config(line: &str, hostfile: Option<&Path>) -> color_eyre::Result<Config> {
    let mut words: Vec<_> = shell_words::split(line)?
        .into_iter()
        .map(Into::into)
        .collect();
    words.extend(
        hostfile
            .into_iter()
            .flat_map(|path| ["--hostfile".into(), path.into()]),
    );
    Ok(resolve(words)?.1)
}

fn config(line: &str) -> Config {
    try_config(line, None).unwrap()
}

fn with_sample(line: &str, name: &str) -> Config {
    try_config(line, Some(&samples().join(name))).unwrap()
}

fn with_file(line: &str, text: &str) -> color_eyre::Result<Config> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    try_config(line, Some(file.path()))
}

#[test]
fn the_flags_are_well_defined() {
    Cli::command().debug_assert();
}

#[test]
fn the_keys_of_a_file_become_settings() {
    let Config {
        launch,
        settings,
        screen,
        listen,
        ..
    } = with_sample("fabtop", "hosts.yaml");
    let prefix = Network::Prefix("10.2.0.0/16".parse().unwrap());
    assert_eq!(settings.networks, [Network::Port("ib0".into()), prefix]);
    assert_eq!(
        settings.expect_bandwidth,
        Some(BitsPerSec::from_mbps(100_000))
    );
    assert_eq!(
        (settings.pair_tolerance(), settings.price_per_kwh),
        (Share(0.2), "0.25".parse().ok())
    );
    assert_eq!(launch.user.as_deref(), Some("admin"));
    assert_eq!(launch.identities, [samples().join("keys/cluster")]);
    assert_eq!(launch.connect_timeout, Some(Duration::from_millis(2500)));
    assert_eq!(
        (launch.accept_new, launch.sudo, screen.kiosk),
        (true, false, true)
    );
    assert_eq!(listen, None);
    assert_eq!(
        with_sample("fabtop serve", "hosts.yaml").listen,
        "127.0.0.1:9500".parse().ok()
    );
}

#[test]
fn hosts_named_by_a_flag_keep_what_the_file_says_of_them() {
    let config = with_sample("fabtop check -w me@gpu2,login1,n04", "hosts.yaml");
    let gpu = HostSpec {
        user: Some("me".into()),
        port: Some(2222),
        rack: Some("r2".into()),
        expect_bandwidth: Some(BitsPerSec::from_mbps(200_000)),
        ..HostSpec::named("gpu2")
    };
    assert_eq!(config.hosts[0], gpu);
    assert_eq!(config.hosts[1].address.as_deref(), Some("192.0.2.7"));

    let rule = |kind, host: Option<u32>| Ignore {
        kind: Some(kind),
        hosts: host.map(|id| vec![HostId(id)]),
    };
    let rules = [
        rule(Kind::IdlePower, Some(2)),
        rule(Kind::Loss, Some(0)),
        rule(Kind::Latency, Some(0)),
        rule(Kind::Mtu, None),
    ];
    assert_eq!(config.settings.ignore, rules);
}

#[test]
fn a_switch_has_one_address_or_a_list_of_addresses_and_prefixes() {
    let file =
        "hosts: n1\nswitches:\n  leaf2: [10.90.2.254, 10.90.2.0/24, fd00:2::/64]\n  7: fd00::7\n";
    let switches = with_file("fabtop check", file).unwrap().settings.switches;
    let read = switches
        .iter()
        .map(|switch| format!("{} {:?}", switch.name, switch.addresses));
    assert_eq!(
        Vec::from_iter(read),
        [
            "leaf2 [10.90.2.254/32, 10.90.2.0/24, fd00:2::/64]",
            "7 [fd00::7/128]"
        ]
    );
}

#[test]
fn a_thousand_switches_with_64_ipv6_prefixes_each_are_read_and_searched() {
    let line = |switch| {
        let prefixes = (0..64).map(|port| format!("fd00:0:{switch}:{port}::/64"));
        format!("  s{switch}: [{}]\n", itertools::join(prefixes, ", "))
    };
    let file = format!(
        "hosts: n1\nswitches:\n{}",
        String::from_iter((0..1000).map(line))
    );
    let config = with_file("fabtop check", &file).unwrap();
    let cluster = crate::model::Cluster::new(config.hosts, config.settings, std::time::UNIX_EPOCH);
    for (switch, port) in itertools::iproduct!(0..1000, 0..65) {
        let address = format!("fd00:0:{switch}:{port}::1").parse().unwrap();
        let expected = (port < 64).then(|| format!("s{switch}"));
        assert_eq!(cluster.configured_switch(address), expected.as_deref());
    }
}

#[test]
fn a_flag_replaces_its_key_and_overrules_one_that_contradicts_it() {
    let file = "hosts: n1\nnetwork: [ib0, ib1]\ncsv: true\npassive: true\nexec: enter %h\n";
    let config = with_file("fabtop check --network eth0 --json --budget 5 -R ssh", file).unwrap();
    assert_eq!(config.settings.networks, [Network::Port("eth0".into())]);
    assert_eq!(config.output.format, Format::Json);
    assert_eq!(
        (config.settings.probes, config.settings.budget),
        (Probes::All, Share(0.05))
    );
    assert_eq!(config.launch.launcher, Launcher::OpenSsh);

    let config = with_file("fabtop check -w n1", "local: 3\n").unwrap();
    assert_eq!(
        (config.hosts.len(), config.settings.origin),
        (1, Origin::Remote)
    );
    let config = with_file("fabtop check --local 2", file).unwrap();
    assert_eq!(config.launch.launcher, Launcher::Local);
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    let error = with_file("fabtop check", "hosts: n1\njson: true\ncsv: true\n").unwrap_err();
    assert!(
        error
            .to_string()
            .contains("line 3: `csv` can't be used with `json`"),
        "{error}"
    );
}

#[test]
fn a_hosts_variable_beats_its_groups_and_a_childs_its_parents() {
    for name in ["inventory.ini", "inventory.yaml"] {
        let hosts = with_sample("fabtop check -w login1,n01,n02,big3", name).hosts;
        let logins: Vec<_> = hosts
            .iter()
            .map(|host| (host.user.as_deref().unwrap(), host.port))
            .collect();
        let expected = [
            ("everyone", None),
            ("parent", Some(2200)),
            ("own", Some(2202)),
            ("child", Some(2200)),
        ];
        assert_eq!(logins, expected, "{name}");
        assert_eq!(hosts[0].address.as_deref(), Some("192.0.2.7"));
    }
}

#[test]
fn hosts_that_differ_only_in_their_ports_get_names_of_their_own() {
    let hosts = config("fabtop check -w gw:1,gw:2,n1:3").hosts;
    let ssh_target: Vec<_> = hosts
        .iter()
        .map(|host| (&*host.name, host.address.as_deref()))
        .collect();
    assert_eq!(
        ssh_target,
        [("gw:1", Some("gw")), ("gw:2", Some("gw")), ("n1", None)]
    );
}

#[test]
fn local_agents_are_numbered() {
    let config = config("fabtop check --local 2");
    assert_eq!(config.hosts, ["local1", "local2"].map(HostSpec::named));
    assert_eq!(
        (config.launch.launcher, config.settings.origin),
        (Launcher::Local, Origin::Local)
    );
}

#[test]
fn serve_is_private_and_light_unless_told() {
    let quiet = config("fabtop serve -w n1");
    assert!(quiet.listen.unwrap().ip().is_loopback());
    assert_eq!(quiet.settings.probes, Probes::LatencyOnly);
    assert_eq!(
        config("fabtop serve -w n1 --budget 1").settings.probes,
        Probes::All
    );
}

#[test]
fn exec_implies_its_launcher() {
    let words = ["enter", "a b", "%h"].map(String::from).to_vec();
    let launcher = config(r#"fabtop check -w n1 --exec 'enter "a b" %h'"#)
        .launch
        .launcher;
    assert_eq!(launcher, Launcher::Exec(words));
    assert!(config("fabtop check -w n1 --exec enter").notes[0].contains("no %h"));
}

#[test]
fn a_load_in_the_file_is_for_check_and_never_for_the_screen() {
    let load = |line| {
        with_file(line, "hosts: n[1-2]\nload: 2h")
            .unwrap()
            .settings
            .load
    };
    assert!(load("fabtop check").is_some() && load("fabtop --load 5s").is_some());
    assert_eq!((load("fabtop"), load("fabtop --kiosk")), (None, None));
}

#[test]
fn a_budget_still_holds_after_a_load_unless_it_forbids_the_load() {
    let probing = |line, file| {
        let settings = with_file(line, file).unwrap().settings;
        (settings.probes, settings.budget)
    };
    let light = (Probes::All, Share(0.005));
    assert_eq!(probing("fabtop --load 5s --budget 0.5", "hosts: n1"), light);
    assert_eq!(probing("fabtop --load 5s", "hosts: n1\nbudget: 0.5"), light);
    assert_eq!(
        probing("fabtop --load 5s", "hosts: n1\nbudget: 0"),
        (Probes::All, Share(0.02))
    );
    assert!(with_file("fabtop --load 5s --budget 0%", "hosts: n1").is_err());
}

#[test]
fn a_newcomers_slips_are_refused_before_any_login() {
    let recording = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/formats/recording-1.jsonl"
    );
    for (line, cause) in [
        ("n1 --json out.json", "looks like a file"),
        ("hosts.yaml", "looks like a file"),
        ("n1 --expect-oversubscription 1", "only under load"),
        (&format!("n1 --baseline '{recording}'"), "is a recording"),
    ] {
        let error = try_config(&format!("fabtop check {line}"), None).unwrap_err();
        assert!(error.to_string().contains(cause), "{line}: {error}");
    }
    assert!(with_file("fabtop check", "hosts: n1\nexpect_oversubscription: 1").is_ok());
}
