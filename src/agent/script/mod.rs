//! Runs the steps of a study.

mod clock;
mod connection;
mod door;
mod steps;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::clock::LowClock;
pub use self::clock::restore_leftovers;
pub use self::door::Door;
use self::watch::Watch;
use super::Context;
use crate::wire::Message;
use crate::wire::script::{
    Clock, Fault, Lane, Report, Script, ScriptCommand, ScriptId, ScriptMessage,
};

/// Dropping it puts the clocks back.
pub struct Runner {
    context: Arc<Context>,
    door: Door,
    /// The stop flags of the scripts that are running.
    stops: HashMap<ScriptId, Weak<AtomicBool>>,
    low_clock: Option<LowClock>,
}

impl Runner {
    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            context: Arc::clone(context),
            door: Door::default(),
            stops: HashMap::new(),
            low_clock: None,
        }
    }

    pub fn door(&self) -> Door {
        self.door.clone()
    }

    pub fn obey(&mut self, command: ScriptCommand) {
        match command {
            ScriptCommand::Run(id, script) => self.start(id, script),
            ScriptCommand::Stop(id) => {
                if let Some(stop) = self.stops.get(&id).and_then(Weak::upgrade) {
                    stop.store(true, Ordering::Relaxed);
                }
            }
            ScriptCommand::SetClock(clock) => {
                let set = self.set_clock(clock).map_err(|error| error.to_string());
                tell(&self.context, ScriptMessage::Clock(set));
            }
        }
    }

    fn start(&mut self, id: ScriptId, script: Box<Script>) {
        let stop = Arc::new(AtomicBool::new(false));
        self.stops.retain(|_, stop| stop.strong_count() > 0);
        self.stops.insert(id, Arc::downgrade(&stop));

        let (context, door) = (Arc::clone(&self.context), self.door());
        let spawned = thread::Builder::new().spawn(move || {
            let report = run(&context, &door, &script, &Watch::new(stop, script.deadline));
            tell(&context, ScriptMessage::Report(id, report));
        });
        if let Err(error) = spawned {
            let fault = Fault {
                peer: None,
                reason: format!("no thread could be started: {error}"),
            };
            tell(&self.context, ScriptMessage::Report(id, Err(fault)));
        }
    }

    fn set_clock(&mut self, clock: Clock) -> std::io::Result<()> {
        match (clock, self.low_clock.take()) {
            (Clock::Low, Some(low)) => self.low_clock = Some(low),
            (Clock::Low, None) => self.low_clock = Some(LowClock::set()?),
            (Clock::Normal, Some(mut low)) => low.restore()?,
            (Clock::Normal, None) => {}
        }
        Ok(())
    }
}

fn tell(context: &Context, message: ScriptMessage) {
    context.outbox.send(&Message::Script(message));
}

fn run(context: &Context, door: &Door, script: &Script, watch: &Watch) -> Result<Report, Fault> {
    let _loading = context.own_load.begin();
    // An all-to-all needs more files than the usual soft limit. If it stays, a dial says so.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }

    // Those that it dials come first, since no dial waits for the peer's script.
    let (dialled, awaited): (Vec<_>, Vec<_>) =
        (script.openings.iter()).partition(|opening| opening.dial.is_some());
    let mut links = BTreeMap::new();
    for opening in dialled.into_iter().chain(awaited) {
        let connection = door.open(context, opening).map_err(|reason| Fault {
            peer: Some(opening.link.peer),
            reason,
        })?;
        links.insert(opening.link, connection);
    }

    let report = steps::perform(&script.program, &mut links, watch, &context.own_load)?;
    for opening in &script.openings {
        // A script that was stopped may have left half a message behind.
        let reusable = !matches!(opening.link.lane, Lane::Background(_)) && !watch.is_stopped();
        if let Some(connection) = links.remove(&opening.link).filter(|_| reusable) {
            door.keep(opening.tag, connection);
        }
    }
    Ok(report)
}
