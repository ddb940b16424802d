//! Bandwidth, from a short TCP transfer.

mod allowance;
mod effort;
mod rate;
mod search;
mod sink;
mod stream;
mod trial;
mod zeros;

use std::io;
use std::num::NonZero;
use std::thread;
use std::time::Duration;

use self::search::Search;
pub use self::sink::sink;
use self::stream::Stream;
pub use self::zeros::Zeros;
use super::failure;
use super::meter::Meter;
use crate::agent::Context;
use crate::wire::probe::{Burst, Failure, Protocol, Route, Streams};

pub fn run(
    context: &Context,
    meter: &Meter,
    route: &Route,
    patience: Duration,
    streams: Streams,
) -> Result<Burst, Failure> {
    let search = Search::new(
        streams,
        thread::available_parallelism().map_or(1, NonZero::get),
    );
    let dial = || Stream::open(context, route, patience);
    meter
        .loading(|| run_trials(search, meter, dial))
        .map_err(|error| failure::on_path(&error, Protocol::Tcp))
}

fn run_trials(
    mut search: Search,
    meter: &Meter,
    dial: impl Fn() -> io::Result<Stream>,
) -> io::Result<Burst> {
    let zeros = Zeros::new()?;
    let mut streams = Vec::new();
    while let Some(count) = search.next() {
        while streams.len() < count.into() {
            streams.push(dial()?);
        }
        match trial::run(&mut streams, &zeros, meter)? {
            Some(trial) => search.record(trial),
            None => break,
        }
    }
    search.result().ok_or_else(|| {
        io::Error::other(
            "TCP connects, but no data gets through: look for a port that drops full-size frames",
        )
    })
}
