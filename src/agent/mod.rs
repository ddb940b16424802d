//! The small static program that runs on each host. It imports only `wire` and `units`.

pub mod facts;
#[cfg(test)]
pub(crate) mod fake_root;
mod own_load;
mod ports;
mod probe;
mod rlimit;
mod routes;
mod script;
mod sensor;
mod stdio;
mod subprocess;
mod syscall;
mod sysfs;
mod thread_cpu;
mod tools;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;

use self::own_load::OwnLoad;
use self::stdio::{AgentMode, CommandReader, MessageWriter};
use crate::wire::{Command, Hello, Message};

/// What every part of the agent shares.
struct AgentContext {
    hello: Hello,
    to_head: MessageWriter,
    own_load: OwnLoad,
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
    let Some(Command::Hello(hello)) = commands.next()? else {
        return Err(io::Error::other(
            "protocol error: the first command was not Hello",
        ));
    };
    let context = Arc::new(AgentContext {
        hello,
        to_head,
        own_load: OwnLoad::default(),
    });
    let ports = ports::PortMonitor::start(&context)?;
    let _sensors = sensor::PowerSampler::start(&context)?;
    let mut scripts = script::ScriptRunner::new(&context);
    let mut prober = probe::Prober::new(&context, scripts.connection_handler());

    while let Some(command) = commands.next()? {
        match command {
            Command::Hello(_) | Command::Heartbeat => {}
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
