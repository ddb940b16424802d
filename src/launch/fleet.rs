//! The agents of a run, as the rest of fabtop sees them.

use std::sync::Arc;
use std::time::Duration;

use color_eyre::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::keeper::{Keeper, Reporter};
use super::script::Errand;
use super::starter::{Starter, Target};
use super::{Options, Stay};
use crate::model::{HostEvent, HostId, HostSpec};
use crate::wire::{Command, Hello, Token};

/// How long `stop` waits to see the agents end. One that takes longer still ends by itself.
const FAREWELL: Duration = Duration::from_secs(1);
/// With this much news per host unread, the agents are made to wait.
const NEWS_PER_HOST: usize = 1024;

/// The agents of a run. It greets them, keeps them alive, and ends them.
pub struct Fleet {
    members: Vec<Member>,
    news: mpsc::Receiver<(HostId, HostEvent)>,
    workers: Workers,
}

struct Member {
    commands: mpsc::UnboundedSender<Command>,
    /// By the news given out so far, so that a command for one agent never reaches its successor.
    up: bool,
}

impl Fleet {
    /// Begins to log in, and returns at once. It may first ask for a password.
    pub fn start(hosts: &[HostSpec], options: &Options, stay: Stay) -> Result<Self> {
        let mut workers = Workers::new()?;
        let starter = Arc::new(Starter::new(options, Errand::Serve)?);
        let mut token = Token([0; 16]);
        getrandom::fill(&mut token.0)?;
        let hello = Hello {
            token,
            ports: options.ports.clone(),
            sudo: options.sudo,
            poll_briefly: stay == Stay::Service,
            short_run: stay == Stay::Brief,
        };
        let (reports, news) = mpsc::channel(NEWS_PER_HOST * hosts.len().max(1));
        let enlist = |(id, spec): (HostId, &HostSpec)| {
            let (commands, orders) = mpsc::unbounded_channel();
            let keeper = Keeper {
                starter: Arc::clone(&starter),
                target: Target::new(spec),
                hello: hello.clone(),
                stay,
                orders,
                reporter: Reporter::new(id, reports.clone()),
            };
            workers.spawn(keeper.run());
            Member {
                commands,
                up: false,
            }
        };
        Ok(Self {
            members: HostId::all(hosts.len()).zip(hosts).map(enlist).collect(),
            news,
            workers,
        })
    }

    /// Never waits. A command for a host that is down is dropped.
    pub fn send(&self, host: HostId, command: Command) {
        if let Some(member) = self.members.get(host.index()).filter(|member| member.up) {
            // If the keeper has ended, its `Down` is on the way.
            let _ = member.commands.send(command);
        }
    }

    /// Safe to cancel. Every host gives `Up` or `Down` within a bounded time.
    pub async fn next(&mut self) -> (HostId, HostEvent) {
        match self.news.recv().await {
            Some(news) => self.give_out(news),
            None => std::future::pending().await,
        }
    }

    /// What `next` would give, if that takes no waiting.
    pub fn try_next(&mut self) -> Option<(HostId, HostEvent)> {
        let news = self.news.try_recv().ok()?;
        Some(self.give_out(news))
    }

    fn give_out(&mut self, (host, news): (HostId, HostEvent)) -> (HostId, HostEvent) {
        match news {
            HostEvent::Up { .. } => self.members[host.index()].up = true,
            HostEvent::Down(_) => self.members[host.index()].up = false,
            HostEvent::Message(_) | HostEvent::Note(_) => {}
        }
        (host, news)
    }

    /// Hangs up on every agent, and gives them a moment to put their hosts in order.
    pub async fn stop(mut self) {
        self.members.clear();
        self.news.close();
        let all_ended = async { while self.workers.tasks.join_next().await.is_some() {} };
        let _ = timeout(FAREWELL, all_ended).await;
        self.workers.tasks.shutdown().await;
    }
}

/// Has each host undo what a killed study left, and remove its cached agents. The results are in
/// the order of the hosts, and an error is worded like the reason of `HostEvent::Down`.
pub async fn clean(hosts: &[HostSpec], options: &Options) -> Result<Vec<Result<(), String>>> {
    let mut workers = Workers::new()?;
    let starter = Arc::new(Starter::new(options, Errand::Clean)?);
    let mut answers = Vec::new();
    for spec in hosts {
        let (starter, mut target) = (Arc::clone(&starter), Target::new(spec));
        let (answer, answered) = oneshot::channel();
        answers.push(answered);
        workers.spawn(async move {
            let _ = answer.send(starter.start(&mut target).await.map(drop));
        });
    }
    let mut results = Vec::new();
    for answer in answers {
        results.push(answer.await?.map_err(|failure| failure.reason));
    }
    Ok(results)
}

/// Threads apart from the caller's, so that key exchanges don't hold up the screen, nor a stuck
/// terminal the heartbeats, nor a hanging name lookup the exit.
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
