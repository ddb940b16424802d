//! RDMA probes: with real perftest on Soft-RoCE, and with stand-ins for what it can't be made to do.

mod soft_roce;
pub mod stand_ins;
