//! One host's task: start an agent, talk to it, and start another when it is lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::Stay;
use super::failure::{Failure, Outlook};
use super::line::{Input, Line, Output};
use super::queue::backoff;
use super::starter::{Starter, Target};
use crate::model::{HostEvent, HostId};
use crate::wire::frame::{self, Decoder};
use crate::wire::{Command, HEARTBEAT, Hello};

/// An agent speaks every second; after this long without a word it is lost.
const AGENT_SILENCE: Duration = Duration::from_secs(12);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// With one connect timeout and one login, this is how late a host that is back may rejoin.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub struct Keeper {
    pub starter: Arc<Starter>,
    pub target: Target,
    pub hello: Hello,
    pub stay: Stay,
    pub orders: mpsc::UnboundedReceiver<Command>,
    pub reporter: Reporter,
}

/// Why a talk with an agent is over.
enum Parting {
    Dismissed,
    Closed,
    Failed(Failure),
}

impl Keeper {
    /// Returns when the fleet stops, or the host is given up.
    pub async fn run(mut self) {
        let mut failures = 0;
        loop {
            let starting = self.starter.start(&mut self.target);
            let Some(started) = self.reporter.while_heard(starting).await else {
                return;
            };
            if let Some(note) = self.target.note.take() {
                self.reporter.once(HostEvent::Note(note)).await;
            }
            let since = Instant::now();
            let failure = match started {
                Ok(line) => match self.attend(line).await {
                    Some(failure) => failure,
                    None => return,
                },
                Err(failure) => failure,
            };
            self.reporter.once(HostEvent::Down(failure.reason)).await;
            if self.stay == Stay::Brief || failure.outlook == Outlook::Lasting {
                return;
            }
            if since.elapsed() > LONGEST_PAUSE {
                failures = 0;
            }
            let pause = sleep(backoff(FIRST_PAUSE, failures, LONGEST_PAUSE));
            self.reporter.while_heard(pause).await;
            failures += 1;
        }
    }

    /// Talks to an agent until it is lost or, with no failure, dismissed.
    async fn attend(&mut self, mut line: Line) -> Option<Failure> {
        while self.orders.try_recv().is_ok() {}
        self.reporter
            .once(HostEvent::Up {
                login: line.address,
            })
            .await;
        let hello = Command::Hello(self.hello.clone());
        let parting = tokio::select! {
            parting = speak(&mut line.input, hello, &mut self.orders) => parting,
            parting = listen(&mut line.output, &self.reporter) => parting,
        };
        match parting {
            Parting::Dismissed => {
                line.hang_up().await;
                None
            }
            Parting::Closed => {
                let ending = line.hang_up().await;
                let cause = ending.explain("the agent or its connection ended", &self.target.spec);
                Some(Failure::passing(
                    cause,
                    "see whether the host rebooted or killed it",
                ))
            }
            Parting::Failed(failure) => Some(failure),
        }
    }
}

async fn speak(
    input: &mut Input,
    hello: Command,
    orders: &mut mpsc::UnboundedReceiver<Command>,
) -> Parting {
    let mut commands = vec![hello];
    loop {
        let frames = commands.drain(..).map(|command| frame::encode(&command));
        let bytes = match frames.collect::<Result<Vec<_>, _>>() {
            Ok(frames) => frames.concat(),
            Err(error) => return Parting::Failed(Failure::bug(error)),
        };
        if input.write_all(&bytes).await.is_err() {
            return Parting::Closed;
        }
        match timeout(HEARTBEAT, orders.recv_many(&mut commands, 256)).await {
            Ok(0) => return Parting::Dismissed,
            Ok(_) => {}
            Err(_) => commands.push(Command::Heartbeat),
        }
    }
}

async fn listen(output: &mut Output, reporter: &Reporter) -> Parting {
    let mut decoder = Decoder::default();
    loop {
        let bytes = match timeout(AGENT_SILENCE, output.fill_buf()).await {
            Ok(Ok(bytes)) if !bytes.is_empty() => bytes,
            Ok(_) => return Parting::Closed,
            Err(_) => {
                return Parting::Failed(Failure::passing(
                    format!("the agent fell silent for {} s", AGENT_SILENCE.as_secs()),
                    "see whether the host froze, rebooted or lost its network",
                ));
            }
        };
        let count = bytes.len();
        decoder.push(bytes);
        output.consume(count);
        while let Some(message) = decoder.pop().transpose() {
            match message {
                Ok(message) => reporter.tell(HostEvent::Message(message)).await,
                Err(_) => {
                    return Parting::Failed(Failure::passing(
                        "the agent's messages are garbled",
                        "see that no program of the login goes on printing, and that no terminal is asked for",
                    ));
                }
            }
        }
    }
}

/// Where a keeper's news goes.
pub struct Reporter {
    host: HostId,
    reports: mpsc::Sender<(HostId, HostEvent)>,
    state: Option<HostEvent>,
    note: Option<HostEvent>,
}

impl Reporter {
    pub fn new(host: HostId, reports: mpsc::Sender<(HostId, HostEvent)>) -> Self {
        Self {
            host,
            reports,
            state: None,
            note: None,
        }
    }

    async fn tell(&self, news: HostEvent) {
        // A fleet that no longer listens has also closed the orders, which ends the keeper.
        let _ = self.reports.send((self.host, news)).await;
    }

    /// Tells a state or a note, unless it is the one that was told last.
    async fn once(&mut self, news: HostEvent) {
        let last = match news {
            HostEvent::Note(_) => &mut self.note,
            _ => &mut self.state,
        };
        if last.replace(news.clone()).as_ref() != Some(&news) {
            self.tell(news).await;
        }
    }

    /// Drops `work` if the fleet stops first.
    async fn while_heard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.reports.closed() => None,
            done = work => Some(done),
        }
    }
}
