//! The interface to all agents of a run: send commands, receive events, stop.

use std::sync::Arc;
use std::time::Duration;

use color_eyre::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::bootstrap::BootstrapAction;
use super::starter::{LaunchTarget, Starter};
use super::supervisor::{EventSender, Supervisor};
use super::{Options, RunKind};
use crate::model::{HostEvent, HostId, HostSpec};
use crate::wire::{Command, Hello, Token};

/// How long `stop` waits for the agents to exit. A slower agent still exits by itself.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
/// With this many unread events per host, the agents are blocked.
const EVENTS_PER_HOST: usize = 1024;

/// The agents of a run, each with its own `Supervisor`.
pub struct Fleet {
    handles: Vec<HostHandle>,
    events: mpsc::Receiver<(HostId, HostEvent)>,
    workers: Workers,
}

struct HostHandle {
    commands: mpsc::UnboundedSender<Command>,
    /// As of the events returned so far, so that a command for a lost agent never reaches its replacement.
    up: bool,
}

impl Fleet {
    /// Starts the logins, and returns at once. With `--ask-pass`, prompts for the password first.
    pub fn start(hosts: &[HostSpec], options: &Options, run_kind: RunKind) -> Result<Self> {
        let mut workers = Workers::new()?;
        let starter = Arc::new(Starter::new(options, BootstrapAction::Serve)?);
        let mut token = Token([0; 16]);
        getrandom::fill(&mut token.0)?;
        let hello = Hello {
            token,
            ports: options.ports.clone(),
            sudo: options.sudo,
            poll_briefly: run_kind == RunKind::Service,
            short_run: run_kind == RunKind::OneShot,
        };
        let (sender, events) = mpsc::channel(EVENTS_PER_HOST * hosts.len().max(1));
        let supervise = |(id, spec): (HostId, &HostSpec)| {
            let (commands, command_receiver) = mpsc::unbounded_channel();
            let supervisor = Supervisor {
                starter: Arc::clone(&starter),
                target: LaunchTarget::new(spec),
                hello: hello.clone(),
                run_kind,
                commands: command_receiver,
                events: EventSender::new(id, sender.clone()),
            };
            workers.spawn(supervisor.run());
            HostHandle {
                commands,
                up: false,
            }
        };
        Ok(Self {
            handles: HostId::all(hosts.len()).zip(hosts).map(supervise).collect(),
            events,
            workers,
        })
    }

    /// Never waits. A command for a host that is down is dropped.
    pub fn send(&self, host: HostId, command: Command) {
        if let Some(handle) = self.handles.get(host.index()).filter(|handle| handle.up) {
            // If the supervisor has exited, its `Down` event is already queued.
            let _ = handle.commands.send(command);
        }
    }

    /// Safe to cancel. Every host gives `Up` or `Down` within a bounded time.
    pub async fn next(&mut self) -> (HostId, HostEvent) {
        match self.events.recv().await {
            Some(event) => self.track_state(event),
            None => std::future::pending().await,
        }
    }

    /// The next event, if one is ready.
    pub fn try_next(&mut self) -> Option<(HostId, HostEvent)> {
        let event = self.events.try_recv().ok()?;
        Some(self.track_state(event))
    }

    fn track_state(&mut self, (host, event): (HostId, HostEvent)) -> (HostId, HostEvent) {
        match event {
            HostEvent::Up { .. } => self.handles[host.index()].up = true,
            HostEvent::Down(_) => self.handles[host.index()].up = false,
            HostEvent::Message(_) | HostEvent::Note(_) => {}
        }
        (host, event)
    }

    /// Closes every agent's channel, and waits briefly for the agents to restore their hosts' settings.
    pub async fn stop(mut self) {
        self.handles.clear();
        self.events.close();
        let all_ended = async { while self.workers.tasks.join_next().await.is_some() {} };
        let _ = timeout(STOP_TIMEOUT, all_ended).await;
        self.workers.tasks.shutdown().await;
    }
}

/// Has each host undo what a killed study left, and remove its cached agents. The results are in
/// the order of the hosts, and an error is worded like the reason of `HostEvent::Down`.
pub async fn clean(hosts: &[HostSpec], options: &Options) -> Result<Vec<Result<(), String>>> {
    let mut workers = Workers::new()?;
    let starter = Arc::new(Starter::new(options, BootstrapAction::Clean)?);
    let mut receivers = Vec::new();
    for spec in hosts {
        let (starter, mut target) = (Arc::clone(&starter), LaunchTarget::new(spec));
        let (sender, receiver) = oneshot::channel();
        receivers.push(receiver);
        workers.spawn(async move {
            let _ = sender.send(starter.start(&mut target).await.map(drop));
        });
    }
    let mut results = Vec::new();
    for receiver in receivers {
        results.push(receiver.await?.map_err(|failure| failure.reason));
    }
    Ok(results)
}

/// A separate runtime, so that key exchanges don't delay the screen, a stuck terminal doesn't delay
/// heartbeats, and a hanging DNS lookup doesn't delay the exit.
struct Workers {
    tasks: JoinSet<()>,
    runtime: Option<Runtime>,
}

impl Workers {
    fn new() -> Result<Self> {
        // Each host takes a socket or three pipes, and the soft limit is often 1,024.
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads(cores.min(8))
            .max_blocking_threads(64)
            .thread_name("fabtop-launch")
            .enable_all()
            .build()?;
        Ok(Self {
            tasks: JoinSet::new(),
            runtime: Some(runtime),
        })
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = &self.runtime {
            self.tasks.spawn_on(task, runtime.handle());
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
