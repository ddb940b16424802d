//! The links that no script is using: those that peers have just dialled, and those kept open.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::connection::ScriptConnection;
use crate::agent::{AgentContext, probe};
use crate::wire::probe::Endpoint;
use crate::wire::script::Opening;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer, so that the end that dials, which knows why it failed, reports first.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_IDLE_LINKS: usize = 1024;

/// Where the listener hands in peers' connections that are meant for a script.
#[derive(Clone, Default)]
pub struct ConnectionPool(Arc<IdleConnections>);

#[derive(Default)]
struct IdleConnections {
    idle: Mutex<HashMap<u64, ScriptConnection>>,
    arrival: Condvar,
}

impl ConnectionPool {
    /// Takes a blocking stream whose token was checked. Returns at once.
    pub fn add_accepted(&self, tag: u64, stream: TcpStream, at: &Endpoint) {
        self.keep(tag, ScriptConnection::new(stream, &at.port));
    }

    pub(super) fn keep(&self, tag: u64, connection: ScriptConnection) {
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE_LINKS {
            idle.insert(tag, connection);
            self.0.arrival.notify_all();
        }
    }

    /// Takes a link that is open already, or else dials it or waits for the peer to.
    pub(super) fn open(
        &self,
        context: &AgentContext,
        opening: &Opening,
    ) -> Result<ScriptConnection, String> {
        let kept = self.idle().remove(&opening.tag);
        let connection = match (kept, &opening.dial) {
            (Some(connection), _) => connection,
            (None, Some(route)) => {
                let stream =
                    probe::connect_for_script(context, route, opening.tag, CONNECT_TIMEOUT);
                ScriptConnection::new(stream.map_err(explain)?, &route.source.port)
            }
            (None, None) => self.wait_for_peer(opening.tag)?,
        };
        let prepared = connection.prepare(opening.link.lane);
        prepared.map_err(|error| format!("the connection could not be set up: {error}"))?;
        Ok(connection)
    }

    fn wait_for_peer(&self, tag: u64) -> Result<ScriptConnection, String> {
        let absent = |idle: &mut HashMap<u64, ScriptConnection>| !idle.contains_key(&tag);
        let waited = (self.0.arrival).wait_timeout_while(self.idle(), ACCEPT_TIMEOUT, absent);
        let (mut idle, _) = waited.unwrap_or_else(PoisonError::into_inner);
        idle.remove(&tag)
            .ok_or_else(|| "the peer never connected".to_owned())
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<u64, ScriptConnection>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn explain(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::ConnectionRefused => {
            format!("{error}; open a range in the firewall, and give it to --ports")
        }
        _ => error.to_string(),
    }
}
