//! Busy hosts whose round trips are far above those of the other busy hosts.

use itertools::Itertools;

use crate::model::{Cluster, HostId, Note, RailId, Topic, expect, sentence};
use crate::units::{Nanos, lower_median};

/// A host's round trip is that of its latest few trains, so it follows a job that has just started.
const LATEST_TRAINS: usize = 5;
const FEWEST_BUSY: usize = 3;

/// Only a note, since the job itself may load one host more than the others.
pub fn note(cluster: &Cluster, rail: RailId) -> Option<Note> {
    let layout = &cluster[rail].layout;
    let busy = layout.hosts().filter(|&host| cluster[host].busy.is_some());
    let times = busy
        .filter_map(|host| Some((host, round_trip(cluster, rail, host)?)))
        .collect_vec();
    let usual =
        lower_median(times.iter().map(|&(_, time)| time)).filter(|_| times.len() >= FEWEST_BUSY)?;
    let longest = expect::longest_busy_round_trip(usual, layout.transport);
    let (hosts, times): (Vec<_>, Vec<_>) = times
        .into_iter()
        .filter(|(_, time)| time.0 as f64 > longest)
        .unzip();
    let least = times.into_iter().min()?;
    // Whole multiples, since every change of wording is shown and recorded.
    let factor = 1_u64 << (least.0 / usual.0.max(1)).max(2).ilog2();
    let text = sentence![
        "the round trips of busy ",
        cluster.hosts_named(&hosts),
        format!(
            " on {} are over {factor} times those of the other busy hosts: its link may be congested or slow; check again when it is idle",
            layout.port_name
        )
    ];
    Some(Note::new(Topic::Latency, text))
}

/// By the median, so that one slow peer doesn't count.
fn round_trip(cluster: &Cluster, rail: RailId, host: HostId) -> Option<Nanos> {
    let cells = cluster[rail].matrix.row(host).iter();
    let trains = cells.filter_map(|(_, cell)| cell.latency.measured());
    lower_median(
        trains
            .k_largest_by_key(LATEST_TRAINS, |it| it.at())
            .map(|it| it.p50()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Busy, Change, Pair, fixture};
    use crate::wire::probe::Train;

    /// The first `busy` of eight hosts run a job. A pair's round trip is that of its slower end.
    fn note_on(busy: u32, micros: [u64; 8]) -> Option<String> {
        let (mut cluster, rail, now) = (fixture::cluster(8), RailId(0), fixture::seconds(9));
        for (from, to) in cluster
            .host_ids()
            .cartesian_product(cluster.host_ids())
            .filter(|(a, b)| a != b)
        {
            let time = Nanos::from_micros(micros[from.index()].max(micros[to.index()]));
            let train = Train {
                round_trips: vec![time; 5],
                ..Train::default()
            };
            let (pair, traffic) = (Pair::new(from, to), Default::default());
            cluster.apply(
                &Change::Train {
                    rail,
                    pair,
                    train,
                    source_port: None,
                    concurrent_bursts: 0,
                    traffic,
                },
                now,
            );
        }
        for host in HostId::all(busy as usize) {
            cluster.apply(
                &Change::Busy {
                    host,
                    busy: Some(Busy::Gpu),
                },
                now,
            );
        }
        note(&cluster, rail).map(|note| note.text.to_string())
    }

    #[test]
    fn only_a_busy_host_far_above_the_other_busy_hosts_is_pointed_out() {
        let one_slow = [300, 320, 5000, 310, 20, 20, 20, 9000];
        assert!(
            note_on(4, one_slow)
                .unwrap()
                .starts_with("the round trips of busy n3 on fab0 are over ")
        );
        assert_eq!(note_on(2, one_slow), None);
        assert_eq!(note_on(4, [3000, 3200, 5000, 3100, 20, 20, 20, 20]), None);
    }
}
