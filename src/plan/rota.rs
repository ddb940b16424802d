//! The routine of a long run: each host sends to its partners in turn, at a calm pace.

use std::time::Duration;

use super::job::{Job, Purpose};
use super::tournament::Tournament;
use crate::model::{HostId, Metric, Pair, RailId};
use crate::units::Moment;

#[derive(Debug)]
pub struct Rota {
    pub rails: usize,
    /// By host, for trains and for bursts.
    places: Vec<[Place; 2]>,
    /// The inspected pair, which gets every other turn of its two hosts.
    pub favourite: Option<(RailId, Pair)>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    turn: usize,
    favoured_last: bool,
    due: Moment,
}

impl Rota {
    /// Takes up the tournament where the opening leaves it.
    pub fn new(tournament: &Tournament, hosts: usize, rails: usize, first_due: Moment) -> Self {
        let place = Place {
            turn: tournament.opening_rounds() * rails,
            favoured_last: false,
            due: first_due,
        };
        Self {
            rails,
            places: vec![[place; 2]; hosts],
            favourite: None,
        }
    }

    /// The turns that a host takes to go through all its partners on all rails.
    pub fn cycle(&self, tournament: &Tournament) -> usize {
        tournament.lasting_rounds() * self.rails
    }

    pub fn is_due(&self, host: HostId, metric: Metric, now: Moment) -> bool {
        self.places[host.index()][metric as usize].due <= now
    }

    /// The job of the host's present turn; `None` is a bye.
    pub fn job(&self, tournament: &Tournament, host: HostId, metric: Metric) -> Option<Job> {
        let turn = self.places[host.index()][metric as usize].turn;
        let (rail, pair) = self.favoured(host, metric).or_else(|| {
            let round = turn / self.rails % tournament.lasting_rounds();
            let partner = tournament.partner(host, round)?;
            Some((RailId((turn % self.rails) as u16), Pair::new(host, partner)))
        })?;
        Some(Job {
            rail,
            pair,
            metric,
            purpose: Purpose::Routine,
        })
    }

    pub fn advance(&mut self, host: HostId, metric: Metric) {
        let favoured = self.favoured(host, metric).is_some();
        let place = &mut self.places[host.index()][metric as usize];
        place.favoured_last = favoured;
        place.turn += usize::from(!favoured);
    }

    /// Lets the host rest for about this long. The rests vary, so that hosts fall out of step.
    pub fn rest(&mut self, host: HostId, metric: Metric, rest: Duration, now: Moment) {
        let place = &mut self.places[host.index()][metric as usize];
        let spread = ((host.index() + place.turn) as f64 * 0.618_034).fract();
        place.due = now + rest.mul_f64(0.8 + 0.4 * spread);
    }

    fn favoured(&self, host: HostId, metric: Metric) -> Option<(RailId, Pair)> {
        let (rail, pair) = self.favourite?;
        let own = [pair, pair.reversed()]
            .into_iter()
            .find(|pair| pair.from == host)?;
        (!self.places[host.index()][metric as usize].favoured_last).then_some((rail, own))
    }
}
