//! RDMA probes: for real on Soft-RoCE, and with stand-ins for what that can't be made to do.

mod soft_roce;
pub mod stand_ins;
mod verbs;
