//! Both ends of an RDMA probe through the verbs helper.

use std::time::Duration;
use std::{io, slice};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{
    RdmaSender, Request, SETUP_TIMEOUT, receiver_failed, receiver_is_silent, sender_failed,
};
use crate::agent::framed::FramedSocket;
use crate::agent::probe::failure;
use crate::agent::probe::source_port::FlowPort;
use crate::agent::rdma_device::RdmaDevice;
use crate::agent::verbs::Session;
use crate::agent::verbs::protocol::{self, Address, Answer, Done, SESSION_TIMEOUT, Setup, Work};
use crate::agent::{AgentContext, random};
use crate::units::Nanos;
use crate::wire::ports::Traffic;
use crate::wire::probe::{
    Burst, Failure, FlowRate, MAX_STREAMS, QUEUE_PAIRS, Rdma, TransferTimes, WriteParams,
};

/// A RoCE v2 source port is these bits, and the low ones of the flow label.
const SOURCE_PORT_PREFIX: u16 = 0xc000;
/// How long the sender of a failed transfer looks for the receiver's agent to have gone too.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(1);

/// The sender's queue pairs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    address: Address,
    flow_labels: Vec<u32>,
}

pub fn latency(sender: &RdmaSender<'_>) -> Result<Vec<Nanos>, Failure> {
    let source_port = sender.probe.source_port.unwrap_or_else(new_source_port);
    run(sender, flow_labels(source_port, 1), Work::TimeReads)
}

pub fn bandwidth(
    sender: &RdmaSender<'_>,
    flow: &FlowPort,
    params: WriteParams,
) -> Result<Burst, Failure> {
    let source_port = flow.get().unwrap_or_else(new_source_port);
    if sender.ends.repeats_flows() {
        flow.set(source_port);
    }
    let _load = sender.context.own_load.begin();
    let times = TransferTimes {
        measured: params.duration,
        ..TransferTimes::default()
    };
    let labels = flow_labels(
        source_port,
        if params.is_one_flow { 1 } else { QUEUE_PAIRS },
    );
    let burst: Burst = run(sender, labels, Work::Write(times, sender.probe.limit))?;
    let alone = match burst.cpu_bound {
        true => FlowRate::AtLeast(burst.rate),
        false => FlowRate::Alone(burst.rate),
    };
    Ok(Burst {
        flow: params.is_one_flow.then_some(alone),
        ..burst
    })
}

pub fn load(sender: &RdmaSender<'_>, times: TransferTimes) -> Result<Burst, Failure> {
    let _load = sender.context.own_load.begin();
    let labels = flow_labels(new_source_port(), MAX_STREAMS);
    run(sender, labels, Work::Write(times, sender.probe.limit))
}

fn run<T: DeserializeOwned>(
    sender: &RdmaSender<'_>,
    flow_labels: Vec<u32>,
    work: Work,
) -> Result<T, Failure> {
    let ends = sender.with_partition()?;
    let (mut session, address) =
        open(sender.context, &ends, &flow_labels).map_err(sender_failed)?;
    let offer = Offer {
        address,
        flow_labels,
    };
    let mut control = sender.request(&Request::Verbs(ends.reversed(), offer))?;
    let answer = control.poll::<Answer<Address>>(2 * SETUP_TIMEOUT);
    let peer = (answer
        .map_err(failure::tcp)?
        .ok_or_else(receiver_is_silent)?)
    .map_err(receiver_failed)?;
    connect(&mut session, &peer).map_err(sender_failed)?;

    let done: Done<T> = session.ask(&work, SESSION_TIMEOUT).map_err(sender_failed)?;
    let meter = sender
        .meter
        .on_ports(slice::from_ref(&sender.ends.local.port));
    meter.add(done.traffic);
    meter.add_load(done.load);
    let has_peer_gone = done.result.is_err() && control.poll::<()>(CLOSE_TIMEOUT).is_err();
    // A receiver that has gone needs no count.
    let _ = control.send(&done.traffic);
    done.result.map_err(|failure| match failure {
        _ if has_peer_gone => receiver_failed(
            "the agent ended in mid-transfer: check whether the host rebooted or the agent was killed".to_owned(),
        ),
        Failure::Error(reason) => sender_failed(reason),
        failure => failure,
    })
}

/// Holds queue pairs open until the sender says how much it has sent.
pub fn serve(
    context: &AgentContext,
    control: &mut FramedSocket,
    ends: &Rdma,
    offer: Offer,
) -> io::Result<()> {
    let _load = (offer.flow_labels.len() > 1).then(|| context.own_load.begin());
    let connected = open(context, ends, &offer.flow_labels).and_then(|(mut session, address)| {
        connect(&mut session, &offer.address)?;
        Ok((session, address))
    });
    control.send(&connected.as_ref().map(|(_, address)| address))?;
    if connected.is_ok() {
        let traffic: Traffic = control.receive(SESSION_TIMEOUT)?;
        context.own_load.add(&ends.local.port, traffic.reversed());
    }
    Ok(())
}

fn open(context: &AgentContext, ends: &Rdma, flow_labels: &[u32]) -> Answer<(Session, Address)> {
    let device = RdmaDevice::of(&ends.local)?;
    let setup = Setup {
        port: ends.local.device.clone(),
        gid_index: device.gid_index(ends.local.address)?.unwrap_or(0),
        pkey_index: device.pkey_index(ends.partition)?.unwrap_or(0),
        service_level: ends.service_level.unwrap_or(0),
        traffic_class: ends.traffic_class.unwrap_or(0),
        flow_labels: flow_labels.to_vec(),
    };
    let mut session = context.verbs.session()?;
    let address =
        session.ask::<Answer<Address>>(&protocol::Request::Open(setup), SETUP_TIMEOUT)??;
    Ok((session, address))
}

fn connect(session: &mut Session, peer: &Address) -> Answer<()> {
    session.ask(peer, SETUP_TIMEOUT)?
}

fn new_source_port() -> u16 {
    random() as u16 | SOURCE_PORT_PREFIX
}

/// The labels of flows from consecutive source ports, by the rule of `ibv_flow_label_to_udp_sport`:
/// bits 14 to 19 are folded onto the lowest.
fn flow_labels(first_source_port: u16, count: u8) -> Vec<u32> {
    let label =
        |offset: u8| match first_source_port.wrapping_add(offset.into()) & !SOURCE_PORT_PREFIX {
            // The label 0 would leave the choice to the driver.
            0 => 1 << 14 | 1,
            low => u32::from(low),
        };
    (0..count).map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_roce_source_port_has_a_flow_label_that_gives_it() {
        for port in SOURCE_PORT_PREFIX..=u16::MAX {
            let label = flow_labels(port, 1)[0];
            assert_ne!(label, 0);
            assert_eq!((label & 0x3fff ^ label >> 14) as u16 | 0xc000, port);
        }
    }
}
