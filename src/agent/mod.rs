//! The small static program that runs on each host, and its RDMA helper. Both import only `wire` and
//! `units`.

pub mod facts;
#[cfg(test)]
pub(crate) mod fake_root;
mod framed;
mod own_load;
mod ports;
mod probe;
mod rdma_device;
mod rlimit;
mod routes;
mod script;
mod sensor;
mod settings;
mod stdio;
mod subprocess;
mod syscall;
mod sysfs;
mod thread_cpu;
mod tools;
pub mod verbs;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::process::ExitCode;
use std::sync::Arc;

use self::own_load::OwnLoad;
use self::stdio::{AgentMode, CommandReader, MessageWriter};
use self::verbs::HelperProcess;
use crate::wire::{Command, Hello, Message};

/// What every part of the agent shares.
struct AgentContext {
    hello: Hello,
    to_head: MessageWriter,
    own_load: OwnLoad,
    verbs: HelperProcess,
}

pub fn main() -> ExitCode {
    let result = stdio::open().and_then(|purpose| match purpose {
        AgentMode::Serve(commands, to_head) => serve(commands, to_head),
        AgentMode::Clean => script::restore_saved_limits(),
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fabtop agent: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Runs the head's commands until the head disconnects or times out.
fn serve(mut commands: CommandReader, to_head: MessageWriter) -> io::Result<()> {
    let hello = loop {
        match commands.next()? {
            Some(Command::Hello(hello)) => break hello,
            // Under Slurm, this is what another host has asked for.
            Some(Command::Helper(_)) => {}
            _ => {
                return Err(io::Error::other(
                    "protocol error: the first command was not Hello",
                ));
            }
        }
    };
    let context = Arc::new(AgentContext {
        hello,
        to_head,
        own_load: OwnLoad::default(),
        verbs: HelperProcess::default(),
    });
    // The head chooses the transport by the first facts, so those wait for the helper.
    if ports::has_rdma() {
        context.verbs.request(&context.to_head);
    }
    while context.verbs.is_requested() {
        match commands.next()? {
            Some(Command::Helper(program)) => context.verbs.start(program.as_deref()),
            Some(_) => {}
            None => return Ok(()),
        }
    }
    let ports = ports::PortMonitor::start(&context)?;
    let _sensors = sensor::PowerSampler::start(&context)?;
    let mut scripts = script::ScriptRunner::new(&context);
    let mut prober = probe::Prober::new(&context, scripts.connection_handler());

    while let Some(command) = commands.next()? {
        match command {
            Command::Hello(_) | Command::Heartbeat => {}
            Command::Helper(program) => context.verbs.start(program.as_deref()),
            Command::Ping => context.to_head.send(&Message::Pong),
            Command::Listen(endpoint) => prober.listen(endpoint),
            Command::Probe(id, probe) => prober.run(id, *probe),
            Command::SamplePorts => ports.sample_now(),
            Command::Script(command) => scripts.handle(command),
            Command::Run(tool) => tools::start(&context, tool)?,
        }
    }
    Ok(())
}

/// For port numbers and patterns, not for secrets.
fn random() -> u64 {
    RandomState::new().hash_one(())
}
