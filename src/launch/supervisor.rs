//! One task per host: starts an agent, exchanges messages with it, and restarts it when it is lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::RunKind;
use super::agent_binary::helper_for;
use super::channel::{Channel, Input, Output};
use super::error::{LaunchError, Retry};
use super::starter::{LaunchTarget, Starter};
use super::throttle::backoff;
use crate::model::{HostEvent, HostId};
use crate::wire::frame::{self, Decoder};
use crate::wire::{Command, HEARTBEAT, Hello, Message};

/// An agent sends a message every second, and counts as lost after this long without one.
const AGENT_TIMEOUT: Duration = Duration::from_secs(12);
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
/// Together with one connect timeout and one login, this bounds how late a recovered host rejoins.
const MAX_BACKOFF: Duration = Duration::from_secs(20);

pub struct Supervisor {
    pub starter: Arc<Starter>,
    pub target: LaunchTarget,
    pub hello: Hello,
    pub run_kind: RunKind,
    pub commands: mpsc::UnboundedReceiver<Command>,
    pub events: EventSender,
}

/// Why a session with an agent ended.
enum Disconnect {
    Stopped,
    Closed,
    Failed(LaunchError),
}

impl Supervisor {
    /// Returns when the fleet stops, or the host is given up.
    pub async fn run(mut self) {
        let mut failures = 0;
        loop {
            let starting = self.starter.start(&mut self.target);
            let Some(started) = self.events.unless_stopped(starting).await else {
                return;
            };
            if let Some(note) = self.target.note.take() {
                self.events.send_if_changed(HostEvent::Note(note)).await;
            }
            let since = Instant::now();
            let failure = match started {
                Ok(channel) => match self.run_session(channel).await {
                    Some(failure) => failure,
                    None => return,
                },
                Err(failure) => failure,
            };
            self.events
                .send_if_changed(HostEvent::Down(failure.reason))
                .await;
            if self.run_kind == RunKind::OneShot || failure.retry == Retry::Never {
                return;
            }
            if since.elapsed() > MAX_BACKOFF {
                failures = 0;
            }
            let pause = sleep(backoff(FIRST_BACKOFF, failures, MAX_BACKOFF));
            self.events.unless_stopped(pause).await;
            failures += 1;
        }
    }

    /// Exchanges messages until the agent is lost, or until the fleet stops, which gives `None`.
    async fn run_session(&mut self, mut channel: Channel) -> Option<LaunchError> {
        while self.commands.try_recv().is_ok() {}
        self.events
            .send_if_changed(HostEvent::Up {
                login: channel.address,
            })
            .await;
        let hello = Command::Hello(self.hello.clone());
        let (wants_helper, mut helper_requests) = mpsc::unbounded_channel();
        let wants_helper = channel.helper_broadcast.take().unwrap_or(wants_helper);
        let disconnect = tokio::select! {
            disconnect = send_commands(&mut channel.input, hello, &mut self.commands, &mut helper_requests) => disconnect,
            disconnect = receive_messages(&mut channel.output, &self.events, wants_helper) => disconnect,
        };
        match disconnect {
            Disconnect::Stopped => {
                channel.close().await;
                None
            }
            Disconnect::Closed => {
                let exit = channel.close().await;
                let cause = exit.describe(
                    "the agent exited, or its connection closed",
                    &self.target.spec,
                );
                Some(LaunchError::transient(
                    cause,
                    "check whether the host rebooted or the agent was killed",
                ))
            }
            Disconnect::Failed(failure) => Some(failure),
        }
    }
}

async fn send_commands(
    input: &mut Input,
    hello: Command,
    commands: &mut mpsc::UnboundedReceiver<Command>,
    helper_requests: &mut mpsc::UnboundedReceiver<String>,
) -> Disconnect {
    let mut batch = vec![hello];
    loop {
        let frames = batch.drain(..).map(|command| frame::encode(&command));
        let bytes = match frames.collect::<Result<Vec<_>, _>>() {
            Ok(frames) => frames.concat(),
            Err(error) => return Disconnect::Failed(LaunchError::bug(error)),
        };
        if input.write_all(&bytes).await.is_err() {
            return Disconnect::Closed;
        }
        tokio::select! {
            received = timeout(HEARTBEAT, commands.recv_many(&mut batch, 256)) => match received {
                Ok(0) => return Disconnect::Stopped,
                Ok(_) => {}
                Err(_) => batch.push(Command::Heartbeat),
            },
            Some(arch) = helper_requests.recv() => batch.push(helper_for(&arch)),
        }
    }
}

async fn receive_messages(
    output: &mut Output,
    events: &EventSender,
    wants_helper: mpsc::UnboundedSender<String>,
) -> Disconnect {
    let mut decoder = Decoder::default();
    loop {
        let bytes = match timeout(AGENT_TIMEOUT, output.fill_buf()).await {
            Ok(Ok(bytes)) if !bytes.is_empty() => bytes,
            Ok(_) => return Disconnect::Closed,
            Err(_) => {
                return Disconnect::Failed(LaunchError::transient(
                    format!(
                        "no message from the agent for {} s",
                        AGENT_TIMEOUT.as_secs()
                    ),
                    "check whether the host hung, rebooted or lost its network",
                ));
            }
        };
        let count = bytes.len();
        decoder.push(bytes);
        output.consume(count);
        while let Some(message) = decoder.pop().transpose() {
            match message {
                // Nobody listens once the connection has closed, which the next read shows.
                Ok(Message::WantsHelper(arch)) => drop(wants_helper.send(arch)),
                Ok(message) => events.send(HostEvent::Message(message)).await,
                Err(_) => {
                    return Disconnect::Failed(LaunchError::transient(
                        "the agent's messages are corrupt",
                        "check that no background job of a login script writes to stdout, and that no TTY is allocated",
                    ));
                }
            }
        }
    }
}

/// Sends one host's events to the fleet.
pub struct EventSender {
    host: HostId,
    sender: mpsc::Sender<(HostId, HostEvent)>,
    last_state: Option<HostEvent>,
    last_note: Option<HostEvent>,
}

impl EventSender {
    pub fn new(host: HostId, sender: mpsc::Sender<(HostId, HostEvent)>) -> Self {
        Self {
            host,
            sender,
            last_state: None,
            last_note: None,
        }
    }

    async fn send(&self, event: HostEvent) {
        // A stopped fleet has also closed the command queue, which ends the supervisor.
        let _ = self.sender.send((self.host, event)).await;
    }

    /// Sends a state or a note, unless it repeats the previous one.
    async fn send_if_changed(&mut self, event: HostEvent) {
        let last = match event {
            HostEvent::Note(_) => &mut self.last_note,
            _ => &mut self.last_state,
        };
        if last.replace(event.clone()).as_ref() != Some(&event) {
            self.send(event).await;
        }
    }

    /// Drops `work` if the fleet stops first.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.sender.closed() => None,
            done = work => Some(done),
        }
    }
}
