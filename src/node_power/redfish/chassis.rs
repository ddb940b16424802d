//! Finds the one figure, among a BMC's many, that covers the whole node.

use hyper::StatusCode;
use itertools::Itertools;
use serde_json::Value;

use super::error::BmcError;
use super::session::{SYSTEMS, Session, link};
use crate::units::Watts;
use crate::wire::power::Draw;

const CHASSIS: &str = "/redfish/v1/Chassis";
/// A GPU server lists about 50 chassis.
const MAX_MEMBERS: usize = 64;
/// The types of chassis that can be a server, and no part of one or rack of many.
const SERVER_TYPES: [&str; 6] = ["RackMount", "StandAlone", "Blade", "Sled", "Shelf", "Other"];
/// Of an entry of `PowerControl` that covers all of its chassis.
const WHOLE_CONTEXTS: [&str; 4] = ["Chassis", "Intake", "PowerSupply", "SystemBoard"];

/// A resource with a chassis's power.
pub enum PowerResource {
    EnvironmentMetrics(String),
    Power(String),
}

impl PowerResource {
    /// The better first.
    fn of(chassis: &Value) -> impl Iterator<Item = Self> + use<> {
        let path = |name: &str| link(&chassis[name]).map(str::to_owned);
        let metrics = path("EnvironmentMetrics").map(Self::EnvironmentMetrics);
        metrics.into_iter().chain(path("Power").map(Self::Power))
    }

    pub async fn read(&self, session: &mut Session) -> Result<Watts, BmcError> {
        let watts = match self {
            Self::EnvironmentMetrics(path) => {
                session.get(path).await?["PowerWatts"]["Reading"].as_f64()
            }
            Self::Power(path) => {
                let covers_all = |entry: &&Value| {
                    let context = entry["PhysicalContext"].as_str();
                    context.is_none_or(|context| WHOLE_CONTEXTS.contains(&context))
                };
                let power = session.get(path).await?;
                let whole = items(&power["PowerControl"]).find(covers_all);
                whole.and_then(|entry| entry["PowerConsumedWatts"].as_f64())
            }
        };
        let watts = watts.filter(|&watts| Draw::is_plausible(watts));
        watts.map(Watts).ok_or(BmcError::NoFigure)
    }
}

pub async fn find_node_power(session: &mut Session) -> Result<(PowerResource, Watts), BmcError> {
    let (node, system) = node_system(session).await?;
    let own = links(&system["Links"]["Chassis"]).collect_vec();
    // What holds a blade or a sled holds other nodes too.
    let is_inner = |chassis: &Value| {
        !matches!(chassis["ChassisType"].as_str(), Some("Blade" | "Sled"))
            && link(&chassis["Links"]["ContainedBy"]).is_some_and(|outer| own.contains(&outer))
    };
    for path in &own {
        if let Some(chassis) = if_present(session.get(path).await)?
            && !is_inner(&chassis)
            && (is_server(&chassis) || (chassis["ChassisType"] == "Enclosure" && own.len() == 1))
            && systems_in(&chassis).all(|system| system == node)
            && let Some(found) = power_of(&chassis, session).await?
        {
            return Ok(found);
        }
    }
    // A GB200's system names only the BMC's board, but the tray names the system.
    let all = session.get(CHASSIS).await?;
    for path in links(&all["Members"]).filter(|path| !own.contains(path)) {
        if let Some(chassis) = if_present(session.get(path).await)?
            && link(&chassis["Links"]["ContainedBy"]).is_none()
            && is_server(&chassis)
            && systems_in(&chassis).eq([&*node])
            && let Some(found) = power_of(&chassis, session).await?
        {
            return Ok(found);
        }
    }
    Err(BmcError::NoFigure)
}

/// The path and the resource of the system that is the host. A GPU tray is a system too, but has no BIOS.
async fn node_system(session: &mut Session) -> Result<(String, Value), BmcError> {
    let (all, mut systems) = (session.get(SYSTEMS).await?, Vec::new());
    for path in links(&all["Members"]) {
        systems.push((path.to_owned(), session.get(path).await?));
    }
    if systems.len() > 1 {
        systems.retain(|(_, system)| system["Bios"].is_object());
    }
    match systems.into_iter().at_most_one() {
        Ok(only) => only.ok_or(BmcError::NoFigure),
        Err(_) => Err(BmcError::SeveralNodes),
    }
}

async fn power_of(
    chassis: &Value,
    session: &mut Session,
) -> Result<Option<(PowerResource, Watts)>, BmcError> {
    let mut outcome = Ok(None);
    for resource in PowerResource::of(chassis) {
        match if_present(resource.read(session).await) {
            Ok(Some(watts)) => return Ok(Some((resource, watts))),
            Ok(None) => {}
            Err(error @ BmcError::Status(_)) => outcome = Err(error),
            Err(error) => return Err(error),
        }
    }
    outcome
}

/// BMCs link to resources that they don't have.
pub fn if_present<T>(outcome: Result<T, BmcError>) -> Result<Option<T>, BmcError> {
    match outcome {
        Err(BmcError::NoFigure | BmcError::Status(StatusCode::NOT_FOUND)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn is_server(chassis: &Value) -> bool {
    SERVER_TYPES
        .iter()
        .any(|kind| chassis["ChassisType"] == *kind)
}

fn systems_in(chassis: &Value) -> impl Iterator<Item = &str> {
    links(&chassis["Links"]["ComputerSystems"])
}

/// Without NVIDIA's GPU tray and its parts, whose ids all start with `HGX`.
fn links(list: &Value) -> impl Iterator<Item = &str> {
    let paths = items(list).filter_map(link);
    paths
        .filter(|path| !path.contains("/HGX"))
        .take(MAX_MEMBERS)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
