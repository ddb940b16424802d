//! The table of hosts.

use std::time::Duration;

use super::TestScreen;
use super::fixture::{at, power};
use super::incident::{POWER_WASTER, SLOW_SENDER, every_state, on_leaves};
use crate::model::differences::Difference;
use crate::model::{Change, HostId};
use crate::wire::setting::SettingArea;

impl TestScreen {
    fn table(&mut self) -> Vec<HostId> {
        self.frame();
        self.screen.state.table.rows.hosts().to_vec()
    }
}

#[test]
fn each_column_sorts_the_worst_to_the_top() {
    let mut ui = TestScreen::new(on_leaves(32)).sized(160, 45);
    let far = HostId(31);
    assert_eq!(ui.press("3").table()[..3], [SLOW_SENDER, far, POWER_WASTER]);
    ui.shows(&["48 Mb/s", "900 µs", "310 W", "leaf1 swp3", "slow_host"]);
    assert_eq!(ui.press("s").table()[0], HostId(0));
    assert_eq!(ui.press("s").table()[0], SLOW_SENDER);
    assert_eq!(ui.press("S").table()[31], SLOW_SENDER);
    assert_eq!(ui.press("ll").table()[0], far);
    assert_eq!(ui.press("l").table()[0], far);
    assert_eq!(ui.press("l").table()[0], POWER_WASTER);
}

#[test]
fn the_filter_and_the_cursor_last_through_a_look_at_a_host() {
    let mut ui = TestScreen::new(on_leaves(32));
    ui.press("3/leaf2\nj\n")
        .shows(&["╭ n10 ", "Ports and sensors"]);
    ui.press("l\x1b").shows(&["8 hosts"]).hides(&["n03"]);
    ui.press("\n").shows(&["╭ n11 "]);
    ui.press("\x1b\x1b")
        .shows(&["32 hosts"])
        .press("\x1b")
        .shows(&["Latency"]);
}

#[test]
fn the_order_follows_the_figures_until_the_user_moves_down() {
    let mut ui = TestScreen::new(on_leaves(16));
    ui.press("3hhh");
    for (keys, host, first) in [("", 5, 5), ("j", 6, 5), ("k", 7, 7)] {
        ui.press(keys);
        ui.cluster
            .apply(&power(HostId(host), 100.0 * f64::from(host), 0.0), at(11));
        ui.uptime += Duration::from_secs(2);
        assert_eq!(ui.table()[0], HostId(first));
    }
}

#[test]
fn a_host_that_is_down_has_no_figures_and_sorts_last_either_way() {
    let mut ui = TestScreen::new(every_state()).sized(160, 45);
    for keys in ["3ss", "S"] {
        assert!(ui.press(keys).table().ends_with(&[HostId(13), HostId(14)]));
    }
    let text = ui.shows(&["≥96 Mb/s"]).text();
    let down = text.lines().find(|line| line.contains("×n14")).unwrap();
    assert!(!down.contains("b/s") && !down.contains(" W"), "{down}");
}

#[test]
fn differences_are_named_or_counted_and_the_host_view_gives_their_values() {
    let mut ui = TestScreen::new(on_leaves(16)).sized(160, 45);
    let difference = |setting: &str| Difference {
        area: SettingArea::System,
        setting: setting.into(),
        rail: None,
        hosts: vec![HostId(6)],
        value: "off".into(),
        usual: "on".into(),
        peers: 15,
    };
    let differences = ["smt", "fab0 tso"].map(difference).into();
    ui.cluster.apply(&Change::Differences(differences), at(11));
    assert_eq!(
        ui.press("3h").shows(&["smt, fab0 tso"]).table()[0],
        HostId(6)
    );
    ui.sized(80, 24)
        .shows(&["leaf1 swp7  2 "])
        .press("\n")
        .shows(&["smt: off, where 15 peers have on"]);
}
