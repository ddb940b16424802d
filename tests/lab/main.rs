//! The product on real SSH hosts with known faults, in network namespaces. Needs root.
#![allow(clippy::unwrap_used)]

mod support;
#[path = "support/selftest.rs"]
mod the_lab;

mod cables;
mod diagnosis;
mod differences;
mod flows;
mod guest;
mod launch;
mod load;
mod loss;
mod manual;
mod networks;
mod ports;
mod power;
mod probes;
mod rails;
mod rdma;
mod reports;
mod screen;
mod studies;
mod wiring;
