//! The cause and the remedy of each way in which verbs fail.

use std::io::{self, ErrorKind};

use super::sys::{self, LIBRARY, ibv_wc};
use crate::agent::rlimit;

const CHECK_NIC: &str = "check `dmesg` and the NIC's firmware";

pub const CORRUPTED: &str = "the data that was read back differs from what was written: check the \
    memory, the PCIe links and the NICs' firmware of both hosts";
pub const STALLED: &str =
    "the NIC completed nothing for 5 s: check the switches for a PFC storm or a credit loop";

pub fn no_library() -> String {
    format!("{LIBRARY} can't be loaded: install libibverbs, of rdma-core")
}

pub fn no_devices(error: &io::Error) -> String {
    format!("libibverbs can't list the devices ({error}): load the ib_uverbs module")
}

pub fn cannot_open(error: &io::Error) -> String {
    format!(
        "the RDMA device can't be opened ({error}): check that this user may use /dev/infiniband"
    )
}

pub fn cannot_allocate(what: &str, error: &io::Error) -> String {
    let is_locked_memory = matches!(
        error.kind(),
        ErrorKind::OutOfMemory | ErrorKind::PermissionDenied
    );
    match rlimit::memlock().filter(|_| is_locked_memory) {
        Some(limit) => format!(
            "libibverbs can't create {what}; {}",
            rlimit::low_memlock(limit)
        ),
        None => of_device(&format!("create {what}"), error),
    }
}

/// On RoCE the kernel resolves the peer's MAC address at this step.
pub fn cannot_connect(error: &io::Error, is_roce: bool) -> String {
    let remedy = if is_roce {
        "check that the port's GID is that of its address, and that it has a route to the peer"
    } else {
        "check that the port is active, and its partition key and service level"
    };
    format!("the queue pair can't be connected ({error}): {remedy}")
}

pub fn of_device(action: &str, error: &io::Error) -> String {
    format!("the RDMA device can't {action} ({error}): {CHECK_NIC}")
}

pub fn of_completion(completion: &ibv_wc, is_roce: bool) -> String {
    let (cause, remedy) = match completion.status {
        sys::IBV_WC_RETRY_EXC_ERR if is_roce => (
            "transport retries exceeded",
            "check the cable, the GIDs, the MTU along the path, and that UDP port 4791 and the traffic class (--tclass) pass",
        ),
        sys::IBV_WC_RETRY_EXC_ERR => (
            "transport retries exceeded",
            "check the cable, that both ports are in one subnet and partition (--pkey), and the service level (--sl)",
        ),
        sys::IBV_WC_REM_INV_REQ_ERR | sys::IBV_WC_BAD_RESP_ERR => (
            "invalid request or response",
            "check that both ports have the same MTU",
        ),
        sys::IBV_WC_REM_ACCESS_ERR | sys::IBV_WC_REM_OP_ERR => (
            "remote access error",
            "check the receiver's IOMMU and ACS settings, and its `dmesg`",
        ),
        sys::IBV_WC_LOC_PROT_ERR => (
            "local protection error",
            "check the IOMMU and ACS settings, and `dmesg`",
        ),
        _ => ("completion with error", CHECK_NIC),
    };
    let (status, vendor) = (completion.status, completion.vendor_err);
    format!("{cause} (status {status}, vendor error {vendor:#x}): {remedy}")
}
