//! Loss that a retest of one pair can't judge by itself.

pub mod busy;
pub mod outages;
pub mod retransmits;
pub mod udp_blocked;
