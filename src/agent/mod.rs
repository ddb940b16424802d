//! The small static program that runs on each host. It imports only `wire` and `units`.

pub mod facts;
mod kernel;
mod link;
mod own_load;
mod ports;
mod probe;
mod program;
mod routes;
mod script;
mod sensor;
mod sysfs;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;

use self::link::{Inbox, Outbox, Purpose};
use self::own_load::OwnLoad;
use crate::wire::{Command, Hello, Message};

/// What every part of the agent shares.
struct Context {
    hello: Hello,
    outbox: Outbox,
    own_load: OwnLoad,
}

pub fn main() -> ExitCode {
    let ended = link::open().and_then(|purpose| match purpose {
        Purpose::Serve(inbox, outbox) => serve(inbox, outbox),
        Purpose::Clean => script::restore_leftovers(),
    });
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fabtop agent: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Obeys the head until it hangs up or falls silent.
fn serve(mut inbox: Inbox, outbox: Outbox) -> io::Result<()> {
    let Some(Command::Hello(hello)) = inbox.next()? else {
        return Err(io::Error::other("the head did not say hello"));
    };
    let context = Arc::new(Context {
        hello,
        outbox,
        own_load: OwnLoad::default(),
    });
    let ports = ports::Watcher::start(&context)?;
    let _sensors = sensor::Sampler::start(&context)?;
    let mut scripts = script::Runner::new(&context);
    let mut prober = probe::Prober::new(&context, scripts.door());

    while let Some(command) = inbox.next()? {
        match command {
            Command::Hello(_) | Command::Heartbeat => {}
            Command::Ping => context.outbox.send(&Message::Pong),
            Command::Listen(endpoint) => prober.listen(endpoint),
            Command::Probe(id, probe) => prober.run(id, *probe),
            Command::SamplePorts => ports.sample_now(),
            Command::Script(command) => scripts.obey(command),
        }
    }
    Ok(())
}
