//! Runs the steps of a study.

mod connection;
mod cpufreq;
mod steps;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;

use nix::sys::resource::Resource;

use self::connection::ConnectionPool;
use self::cpufreq::LowClock;
pub use self::cpufreq::restore_saved_limits;
use self::steps::StopCondition;
use super::probe::ScriptHandler;
use super::{AgentContext, rlimit};
use crate::wire::Message;
use crate::wire::script::{
    CpuFrequency, LinkClass, Script, ScriptCommand, ScriptError, ScriptId, ScriptMessage,
    ScriptReport,
};

/// Runs each script on a thread of its own. Restores the CPU frequency when dropped.
pub struct ScriptRunner {
    context: Arc<AgentContext>,
    pool: ConnectionPool,
    /// The stop flags of the scripts that are running.
    stops: HashMap<ScriptId, Weak<AtomicBool>>,
    low_clock: Option<LowClock>,
}

impl ScriptRunner {
    pub fn new(context: &Arc<AgentContext>) -> Self {
        Self {
            context: Arc::clone(context),
            pool: ConnectionPool::default(),
            stops: HashMap::new(),
            low_clock: None,
        }
    }

    /// What the listener calls with each connection that a peer opens for a script.
    pub fn connection_handler(&self) -> ScriptHandler {
        let pool = self.pool.clone();
        Arc::new(move |tag, stream, at| pool.add_accepted(tag, stream, at))
    }

    pub fn handle(&mut self, command: ScriptCommand) {
        match command {
            ScriptCommand::Run(id, script) => self.start(id, script),
            ScriptCommand::Stop(id) => {
                if let Some(stop) = self.stops.get(&id).and_then(Weak::upgrade) {
                    stop.store(true, Ordering::Relaxed);
                }
            }
            ScriptCommand::SetFrequency(clock) => {
                let set = self.set_clock(clock).map_err(|error| error.to_string());
                send(&self.context, ScriptMessage::FrequencySet(set));
            }
        }
    }

    fn start(&mut self, id: ScriptId, script: Box<Script>) {
        let stop = Arc::new(AtomicBool::new(false));
        self.stops.retain(|_, stop| stop.strong_count() > 0);
        self.stops.insert(id, Arc::downgrade(&stop));

        let (context, pool) = (Arc::clone(&self.context), self.pool.clone());
        let spawned = thread::Builder::new().spawn(move || {
            let report = run(
                &context,
                &pool,
                &script,
                &StopCondition::new(stop, script.deadline),
            );
            send(&context, ScriptMessage::Report(id, report));
        });
        if let Err(error) = spawned {
            let fault = ScriptError {
                peer: None,
                reason: format!("no thread could be started: {error}"),
            };
            send(&self.context, ScriptMessage::Report(id, Err(fault)));
        }
    }

    fn set_clock(&mut self, clock: CpuFrequency) -> std::io::Result<()> {
        match (clock, self.low_clock.take()) {
            (CpuFrequency::Low, Some(low)) => self.low_clock = Some(low),
            (CpuFrequency::Low, None) => self.low_clock = Some(LowClock::set()?),
            (CpuFrequency::Normal, Some(mut low)) => low.restore()?,
            (CpuFrequency::Normal, None) => {}
        }
        Ok(())
    }
}

fn send(context: &AgentContext, message: ScriptMessage) {
    context.to_head.send(&Message::Script(message));
}

fn run(
    context: &AgentContext,
    pool: &ConnectionPool,
    script: &Script,
    stop_condition: &StopCondition,
) -> Result<ScriptReport, ScriptError> {
    let _load = context.own_load.begin();
    // An all-to-all needs more files than the usual soft limit.
    rlimit::raise(Resource::RLIMIT_NOFILE);

    // Outgoing connections come first, since connecting never waits for the peer's script.
    let (outgoing, incoming): (Vec<_>, Vec<_>) =
        (script.link_setups.iter()).partition(|setup| setup.connect.is_some());
    let mut links = BTreeMap::new();
    for setup in outgoing.into_iter().chain(incoming) {
        let connection = pool.open(context, setup).map_err(|reason| ScriptError {
            peer: Some(setup.link.peer),
            reason,
        })?;
        links.insert(setup.link, connection);
    }

    let report = steps::execute(
        &script.program,
        &mut links,
        stop_condition,
        &context.own_load,
    )?;
    for setup in &script.link_setups {
        // A script that was stopped may have left half a message behind.
        let reusable =
            !matches!(setup.link.class, LinkClass::Background(_)) && !stop_condition.is_stopped();
        if let Some(connection) = links.remove(&setup.link).filter(|_| reusable) {
            pool.keep(setup.tag, connection);
        }
    }
    Ok(report)
}
