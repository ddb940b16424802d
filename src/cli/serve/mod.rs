//! `fabtop serve`: Prometheus metrics.

mod http;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use color_eyre::eyre::{OptionExt, eyre};
use color_eyre::{Result, Section};
use hyper::body::Bytes;
use tokio::net::TcpListener;

use self::http::Server;
use super::Exit;
use super::check::stop::StopSignals;
use super::config::Config;
use super::driver::Driver;
use crate::launch::RunKind;
use crate::report::event_log::{EventLog, print_stderr};
use crate::report::metrics;
use crate::survey::Mode;
use crate::units::Moment;

/// Hosts report once a second, so younger metrics are served again. No flood of scrapes can then
/// take the loop's time from the probes.
const CACHE_TTL: Duration = Duration::from_secs(1);

pub async fn run(config: Config) -> Result<Exit> {
    let address = config.listen.ok_or_eyre("serve needs --listen")?;
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|error| cannot_listen(address, &error))?;
    let address = listener.local_addr()?;
    let mut driver = Driver::start(&config, Mode::Watch(None), RunKind::Service)?;
    let outcome = watch(&mut driver, Server::start(listener), address).await;
    driver.stop().await;
    outcome.map(|()| Exit::Clean)
}

async fn watch(driver: &mut Driver, mut server: Server, address: SocketAddr) -> Result<()> {
    let mut stop = StopSignals::catch()?;
    let mut event_log = EventLog::default();
    let (mut body, mut stale_from) = (Bytes::new(), Moment::START);
    print_stderr(&format!("serving http://{address}/metrics"));
    loop {
        tokio::select! {
            () = stop.received() => return Ok(()),
            stepped = driver.step() => stepped?,
        }
        // Between steps, since a flood of scrapes would otherwise cancel every one.
        for scrape in server.waiting_scrapes() {
            if driver.now() >= stale_from {
                body = metrics::render(driver.cluster()).into();
                stale_from = driver.now() + CACHE_TTL;
            }
            scrape.answer(body.clone());
        }
        for line in event_log.new_lines(driver.cluster()) {
            print_stderr(&line);
        }
    }
}

fn cannot_listen(address: SocketAddr, error: &io::Error) -> color_eyre::Report {
    let port = address.port();
    let (cause, remedy) = match error.kind() {
        io::ErrorKind::AddrInUse => (
            "the address is already in use".into(),
            format!(
                "give --listen another port, or stop the process that uses it: `ss -ltnp 'sport = :{port}'` names it"
            ),
        ),
        io::ErrorKind::AddrNotAvailable => (
            "this machine has no such address".into(),
            format!("give --listen an address that `ip address` shows, or :{port} for all of them"),
        ),
        _ => (
            error.to_string(),
            "give --listen another address, with a port above 1023".into(),
        ),
    };
    eyre!("can't listen on {address}: {cause}").suggestion(remedy)
}
