//! The part of `<infiniband/verbs.h>` that the helper uses, and the library that it is loaded from.
//!
//! Names are those of the header. A struct that only the library allocates ends at the last field
//! that is read here.
#![allow(unsafe_code, non_camel_case_types)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

pub const LIBRARY: &str = "libibverbs.so.1";

pub const IBV_QPT_RC: c_uint = 2;
pub const IBV_QPS_INIT: c_uint = 1;
pub const IBV_QPS_RTR: c_uint = 2;
pub const IBV_QPS_RTS: c_uint = 3;
pub const IBV_QPF_GRH_REQUIRED: u8 = 1;

pub const IBV_QP_STATE: c_int = 1 << 0;
pub const IBV_QP_ACCESS_FLAGS: c_int = 1 << 3;
pub const IBV_QP_PKEY_INDEX: c_int = 1 << 4;
pub const IBV_QP_PORT: c_int = 1 << 5;
pub const IBV_QP_AV: c_int = 1 << 7;
pub const IBV_QP_PATH_MTU: c_int = 1 << 8;
pub const IBV_QP_TIMEOUT: c_int = 1 << 9;
pub const IBV_QP_RETRY_CNT: c_int = 1 << 10;
pub const IBV_QP_RNR_RETRY: c_int = 1 << 11;
pub const IBV_QP_RQ_PSN: c_int = 1 << 12;
pub const IBV_QP_MAX_QP_RD_ATOMIC: c_int = 1 << 13;
pub const IBV_QP_MIN_RNR_TIMER: c_int = 1 << 15;
pub const IBV_QP_SQ_PSN: c_int = 1 << 16;
pub const IBV_QP_MAX_DEST_RD_ATOMIC: c_int = 1 << 17;
pub const IBV_QP_DEST_QPN: c_int = 1 << 20;

pub const IBV_ACCESS_LOCAL_WRITE: c_uint = 1 << 0;
pub const IBV_ACCESS_REMOTE_WRITE: c_uint = 1 << 1;
pub const IBV_ACCESS_REMOTE_READ: c_uint = 1 << 2;
pub const IBV_ACCESS_RELAXED_ORDERING: c_uint = 1 << 20;

pub const IBV_WR_RDMA_WRITE: c_uint = 0;
pub const IBV_WR_RDMA_READ: c_uint = 4;
pub const IBV_SEND_SIGNALED: c_uint = 1 << 1;

pub const IBV_WC_SUCCESS: c_uint = 0;
pub const IBV_WC_LOC_PROT_ERR: c_uint = 4;
pub const IBV_WC_BAD_RESP_ERR: c_uint = 7;
pub const IBV_WC_REM_INV_REQ_ERR: c_uint = 9;
pub const IBV_WC_REM_ACCESS_ERR: c_uint = 10;
pub const IBV_WC_REM_OP_ERR: c_uint = 11;
pub const IBV_WC_RETRY_EXC_ERR: c_uint = 12;

pub type ibv_device = c_void;
pub type ibv_pd = c_void;
pub type ibv_cq = c_void;

/// The header posts and polls in inline functions, through the provider's table in the context.
#[repr(C)]
pub struct ibv_context {
    device: *mut ibv_device,
    ops_before_poll_cq: [*mut c_void; 11],
    pub poll_cq: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    ops_before_post_send: [*mut c_void; 13],
    pub post_send:
        unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int,
}

#[repr(C)]
pub struct ibv_mr {
    pointers: [*mut c_void; 3],
    length: usize,
    handle: u32,
    pub lkey: u32,
    pub rkey: u32,
}

#[repr(C)]
pub struct ibv_qp {
    pointers: [*mut c_void; 6],
    handle: u32,
    pub qp_num: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct ibv_port_attr {
    state: c_uint,
    max_mtu: c_uint,
    pub active_mtu: c_uint,
    before_lid: [u16; 11],
    pub lid: u16,
    before_flags: [u8; 11],
    pub flags: u8,
    /// Later releases have added fields, which only the header's own wrapper asks for.
    spare: [u32; 8],
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct ibv_gid(pub [u8; 16]);

#[derive(Default)]
#[repr(C)]
pub struct ibv_qp_cap {
    pub max_send_wr: u32,
    pub max_recv_wr: u32,
    pub max_send_sge: u32,
    pub max_recv_sge: u32,
    pub max_inline_data: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct ibv_qp_init_attr {
    pub qp_context: *mut c_void,
    pub send_cq: *mut ibv_cq,
    pub recv_cq: *mut ibv_cq,
    pub srq: *mut c_void,
    pub cap: ibv_qp_cap,
    pub qp_type: c_uint,
    pub sq_sig_all: c_int,
}

#[derive(Default)]
#[repr(C)]
pub struct ibv_global_route {
    pub dgid: ibv_gid,
    pub flow_label: u32,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
}

#[derive(Default)]
#[repr(C)]
pub struct ibv_ah_attr {
    pub grh: ibv_global_route,
    pub dlid: u16,
    pub sl: u8,
    pub src_path_bits: u8,
    pub static_rate: u8,
    pub is_global: u8,
    pub port_num: u8,
}

#[derive(Default)]
#[repr(C)]
pub struct ibv_qp_attr {
    pub qp_state: c_uint,
    pub cur_qp_state: c_uint,
    pub path_mtu: c_uint,
    pub path_mig_state: c_uint,
    pub qkey: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub dest_qp_num: u32,
    pub qp_access_flags: c_uint,
    pub cap: ibv_qp_cap,
    pub ah_attr: ibv_ah_attr,
    pub alt_ah_attr: ibv_ah_attr,
    pub pkey_index: u16,
    pub alt_pkey_index: u16,
    pub en_sqd_async_notify: u8,
    pub sq_draining: u8,
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    pub min_rnr_timer: u8,
    pub port_num: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    pub alt_port_num: u8,
    pub alt_timeout: u8,
    pub rate_limit: u32,
}

#[repr(C)]
pub struct ibv_sge {
    pub addr: u64,
    pub length: u32,
    pub lkey: u32,
}

/// With the `rdma` member of its unions.
#[derive(Default)]
#[repr(C)]
pub struct ibv_send_wr {
    pub wr_id: u64,
    pub next: *mut Self,
    pub sg_list: *mut ibv_sge,
    pub num_sge: c_int,
    pub opcode: c_uint,
    pub send_flags: c_uint,
    pub imm_data: u32,
    pub remote_addr: u64,
    pub rkey: u32,
    pub other_members: [u32; 19],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ibv_wc {
    pub wr_id: u64,
    pub status: c_uint,
    opcode: c_uint,
    pub vendor_err: u32,
    rest: [u32; 7],
}

/// Declares [`Verbs`] with a field for each function.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Verbs {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Takes optional flags, such as relaxed ordering. From rdma-core 28 on.
            pub ibv_reg_mr_iova2:
                Option<unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, u64, c_uint) -> *mut ibv_mr>,
        }

        impl Verbs {
            pub fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the library's constructors have no precondition. It is never unloaded, so
                // the pointers stay valid, and each has the type that the header declares.
                unsafe {
                    let library = Box::leak(Box::new(Library::new(LIBRARY)?));
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        ibv_reg_mr_iova2: library.get(&b"ibv_reg_mr_iova2"[..]).ok().map(|found| *found),
                    })
                }
            }
        }
    };
}

functions! {
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_get_device_name(*mut ibv_device) -> *const c_char;
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    ibv_query_gid(*mut ibv_context, u8, c_int, *mut ibv_gid) -> c_int;
    ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_uint) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut c_void, c_int) -> *mut ibv_cq;
    ibv_destroy_cq(*mut ibv_cq) -> c_int;
    ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::mem::offset_of;
    use std::process::Command;

    use super::*;

    /// C expressions, each with the value that this module gives it.
    fn claims() -> Vec<(String, usize)> {
        let mut claims = Vec::new();
        macro_rules! constants {
            ($($name:ident)*) => { $(claims.push((stringify!($name).to_owned(), $name as usize));)* };
        }
        macro_rules! sizes {
            ($($name:ident)*) => {
                $(claims.push((format!("sizeof(struct {})", stringify!($name)), size_of::<$name>()));)*
            };
        }
        macro_rules! offsets {
            ($name:ident, $within:literal: $($field:ident)*) => {$(
                let (name, field) = (stringify!($name), stringify!($field));
                claims.push((format!("offsetof(struct {name}, {}{field})", $within), offset_of!($name, $field)));
            )*};
        }
        constants!(IBV_QPT_RC IBV_QPS_INIT IBV_QPS_RTR IBV_QPS_RTS IBV_QPF_GRH_REQUIRED IBV_QP_STATE
            IBV_QP_ACCESS_FLAGS IBV_QP_PKEY_INDEX IBV_QP_PORT IBV_QP_AV IBV_QP_PATH_MTU IBV_QP_TIMEOUT
            IBV_QP_RETRY_CNT IBV_QP_RNR_RETRY IBV_QP_RQ_PSN IBV_QP_MAX_QP_RD_ATOMIC IBV_QP_MIN_RNR_TIMER
            IBV_QP_SQ_PSN IBV_QP_MAX_DEST_RD_ATOMIC IBV_QP_DEST_QPN IBV_ACCESS_LOCAL_WRITE
            IBV_ACCESS_REMOTE_WRITE IBV_ACCESS_REMOTE_READ IBV_ACCESS_RELAXED_ORDERING IBV_WR_RDMA_WRITE
            IBV_WR_RDMA_READ IBV_SEND_SIGNALED IBV_WC_SUCCESS IBV_WC_LOC_PROT_ERR IBV_WC_BAD_RESP_ERR
            IBV_WC_REM_INV_REQ_ERR IBV_WC_REM_ACCESS_ERR IBV_WC_REM_OP_ERR IBV_WC_RETRY_EXC_ERR);
        sizes!(ibv_qp_init_attr ibv_qp_attr ibv_ah_attr ibv_sge ibv_send_wr ibv_wc);
        offsets!(ibv_context, "ops.": poll_cq post_send);
        offsets!(ibv_mr, "": lkey rkey);
        offsets!(ibv_qp, "": qp_num);
        offsets!(ibv_port_attr, "": active_mtu lid flags);
        offsets!(ibv_qp_cap, "": max_send_wr max_recv_wr max_send_sge max_recv_sge);
        offsets!(ibv_qp_init_attr, "": send_cq recv_cq cap qp_type);
        offsets!(ibv_global_route, "": dgid flow_label sgid_index hop_limit traffic_class);
        offsets!(ibv_ah_attr, "": grh dlid sl is_global port_num);
        offsets!(ibv_qp_attr, "": qp_state path_mtu rq_psn sq_psn dest_qp_num qp_access_flags ah_attr
            pkey_index max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num timeout retry_cnt rnr_retry);
        offsets!(ibv_sge, "": addr length lkey);
        offsets!(ibv_send_wr, "": wr_id sg_list num_sge opcode send_flags);
        offsets!(ibv_send_wr, "wr.rdma.": remote_addr rkey);
        offsets!(ibv_wc, "": wr_id status vendor_err);
        claims
    }

    #[test]
    fn constants_and_layouts_are_those_of_the_header() {
        if !fs::exists("/usr/include/infiniband/verbs.h").unwrap() {
            return println!("SKIPPED: libibverbs-dev is not installed");
        }
        let assertion = |(expression, value)| {
            format!("_Static_assert({expression} == {value}, \"{expression}\");\n")
        };
        let assertions: String = claims().into_iter().map(assertion).collect();
        let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        fs::write(
            &source,
            format!("#include <infiniband/verbs.h>\n{assertions}"),
        )
        .unwrap();
        let mut compiler = Command::new("cc");
        let compiled = compiler
            .arg("-fsyntax-only")
            .arg(source.path())
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&compiled.stderr);
        assert!(compiled.status.success(), "{errors}");
    }
}
