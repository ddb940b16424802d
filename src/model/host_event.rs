//! What the head learns of one host, from a launcher or from the simulator.

use std::net::IpAddr;

use crate::wire::Message;

#[derive(Clone, Debug, PartialEq)]
pub enum HostEvent {
    /// An agent has started, for the first time or again. `login` is the address that was dialled.
    Up {
        login: Option<IpAddr>,
    },
    Message(Message),
    /// No agent runs there. The reason gives cause and remedy and leaves out the host's name, so
    /// that hosts which fail alike share one line.
    Down(String),
    /// Worth telling the user, and worded like a reason.
    Note(String),
}
