//! Agents that a test commands itself, in place of the head.

use std::env::consts::ARCH;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use fabtop::wire::frame::{self, BANNER, Decoder};
use fabtop::wire::probe::{Endpoint, Method, Outcome, Probe, ProbeId, Route};
use fabtop::wire::{Command, Hello, Message, Token};

use super::Lab;

const BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/fabtop-agent.rs"));
const TIMEOUT: Duration = Duration::from_millis(400);

/// Gets no heartbeats, so it ends after `HEAD_TIMEOUT` without a command.
pub struct Agent {
    process: Child,
    output: BufReader<ChildStdout>,
    decoder: Decoder,
    endpoint: Endpoint,
    listens_at: SocketAddr,
}

impl Lab {
    /// Starts an agent as the ordinary user, and has it listen on the host's first rail.
    pub fn agent(&self, host: &str) -> Agent {
        let (_, program) = BUILT_IN.iter().find(|(arch, _)| *arch == ARCH).unwrap();
        self.install(host, "fabtop-agent", program);
        let mut command = self.user_command(host, "fabtop-agent");
        let command = command.arg("serve").stdin(Stdio::piped());
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        let mut banner = String::new();
        output.read_line(&mut banner).unwrap();
        assert_eq!(banner.trim_end(), BANNER);

        let port = self.fabric(host);
        let mut agent = Agent {
            process,
            output,
            decoder: Decoder::default(),
            endpoint: Endpoint {
                port: port.name(),
                address: port.address(),
                pinned: false,
            },
            listens_at: SocketAddr::new(port.address(), 0),
        };
        agent.send(&Command::Hello(Hello {
            token: Token([7; 16]),
            ports: None,
            sudo: false,
            poll_briefly: false,
            short_run: true,
        }));
        agent.send(&Command::Listen(agent.endpoint.clone()));
        let number = agent.receive(|message| match message {
            Message::Listening(_, number) => Some(number.unwrap()),
            _ => None,
        });
        agent.listens_at.set_port(number);
        agent
    }
}

impl Agent {
    /// Runs one probe to its end. With no `source_port`, it is a new flow.
    pub fn probe(&mut self, peer: &Self, source_port: Option<u16>, method: Method) -> Outcome {
        let probe = Probe {
            route: Route {
                source: self.endpoint.clone(),
                target: peer.listens_at,
            },
            source_port,
            timeout: TIMEOUT,
            limit: None,
            method,
        };
        self.send(&Command::Probe(ProbeId(0), Box::new(probe)));
        self.receive(|message| match message {
            Message::Outcome(_, outcome) => Some(outcome),
            _ => None,
        })
    }

    fn send(&mut self, command: &Command) {
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(&frame::encode(command).unwrap()).unwrap();
    }

    /// Skips messages until `pick` takes one.
    fn receive<T>(&mut self, pick: impl Fn(Message) -> Option<T>) -> T {
        loop {
            while let Some(message) = self.decoder.pop().unwrap() {
                if let Some(picked) = pick(message) {
                    return picked;
                }
            }
            let bytes = self.output.fill_buf().unwrap();
            let count = bytes.len();
            assert!(count > 0, "the agent has ended");
            self.decoder.push(bytes);
            self.output.consume(count);
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // Waiting closes the agent's input first, which ends it.
        let _ = self.process.wait();
    }
}
