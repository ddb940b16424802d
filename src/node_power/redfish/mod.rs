//! Polls each host's BMC for the node's power.

mod certificates;
mod chassis;
mod connection;
mod error;
mod login;
mod session;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use self::certificates::CertificateCheck;
use self::chassis::PowerResource;
use self::connection::Connection;
use self::error::BmcError;
use self::login::Login;
use self::session::Session;
use super::{FailuresLeft, PollContext};
use crate::input::BadInput;
use crate::inventory::BmcAddress;
use crate::model::power::NodeReading;
use crate::model::{HostId, HostSpec};
use crate::units::Watts;
use crate::wire::power::PowerSource;

/// The pause after a reported failure doubles up to this.
const MAX_PAUSE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy)]
pub struct RedfishOptions<'a> {
    /// For the hosts that have none of their own.
    pub url: Option<&'a str>,
    pub login: Option<&'a Path>,
    pub authority: Option<&'a Path>,
    /// Where the file of pinned certificates is kept.
    pub home: Option<&'a Path>,
    pub accept_new: bool,
}

/// The BMCs of a run, and how to log in to them.
#[derive(Clone, Debug)]
pub struct Redfish {
    addresses: HashMap<BmcAddress, HostId>,
    login: Option<Arc<Login>>,
    certificates: Arc<CertificateCheck>,
}

impl Redfish {
    /// `None` if no host has a BMC.
    pub fn load(hosts: &[HostSpec], options: RedfishOptions<'_>) -> Result<Option<Self>, BadInput> {
        let login = options.login.map(Login::read).transpose()?.map(Arc::new);
        let mut addresses = HashMap::new();
        for (id, host) in HostId::all(hosts.len()).zip(hosts) {
            let Some(url) = host.bmc.as_deref().or(options.url) else {
                continue;
            };
            let address = BmcAddress::of(url, &host.name).map_err(|bad| bad.about(&host.name))?;
            if let Some(other) = addresses.insert(address.clone(), id) {
                let other = &hosts[other.index()].name;
                return Err(BadInput::new(
                    format!("{other} and {} have the same BMC, {address}", host.name),
                    "put %h in the URL, or give each host its own `bmc` in hosts.yaml",
                ));
            }
        }
        if addresses.is_empty() {
            return Ok(None);
        }
        let certificates =
            CertificateCheck::load(options.authority, options.home, options.accept_new)?;
        Ok(Some(Self {
            addresses,
            login,
            certificates: Arc::new(certificates),
        }))
    }

    pub(super) fn bmcs(&self) -> impl Iterator<Item = (HostId, Bmc)> {
        self.addresses.iter().map(|(address, &host)| {
            let connection = Connection::new(address.clone(), Arc::clone(&self.certificates));
            let bmc = Bmc {
                session: Session::new(connection, self.login.clone()),
                resource: None,
            };
            (host, bmc)
        })
    }
}

pub(super) struct Bmc {
    session: Session,
    /// Where the node's power was last found.
    resource: Option<PowerResource>,
}

impl Bmc {
    pub(super) async fn poll(mut self, host: HostId, context: PollContext) {
        let (mut pause, mut failures_left) = (context.period, FailuresLeft::default());
        while let Some(outcome) = self.read(&context).await {
            let is_final = outcome.as_ref().is_err_and(BmcError::is_final);
            if is_final || !failures_left.tolerates(outcome.is_ok()) {
                pause = match outcome {
                    Ok(_) => context.period,
                    Err(_) => MAX_PAUSE.min(pause * 2),
                };
                let watts = outcome.map_err(|error| error.to_string());
                context.report(host, NodeReading::new(PowerSource::Redfish, watts));
            }
            if is_final || context.until_stopped(sleep(pause)).await.is_none() {
                break;
            }
        }
        self.session.log_out().await;
    }

    /// `None` once the run is over.
    async fn read(&mut self, context: &PollContext) -> Option<Result<Watts, BmcError>> {
        let was_open = self.session.is_open();
        match self.log_in_and_read(context).await? {
            Err(BmcError::SessionEnded) if was_open => self.log_in_and_read(context).await,
            outcome => Some(outcome),
        }
    }

    async fn log_in_and_read(&mut self, context: &PollContext) -> Option<Result<Watts, BmcError>> {
        if !self.session.is_open()
            && let Err(error) = self.session.log_in(context).await?
        {
            return Some(Err(error));
        }
        let reading = async {
            if let Some(known) = &self.resource
                && let Some(watts) = chassis::if_present(known.read(&mut self.session).await)?
            {
                return Ok(watts);
            }
            let (found, watts) = chassis::find_node_power(&mut self.session).await?;
            self.resource = Some(found);
            Ok(watts)
        };
        context.until_stopped(reading).await
    }
}
