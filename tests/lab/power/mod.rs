//! Watts, idle power and its waste, on hosts with stand-in sensors.

pub mod meter;
