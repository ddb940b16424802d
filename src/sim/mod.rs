//! Simulated agents, for the demo and for tests.
