//! A safe wrapper of libibverbs: reliable connections to one peer, and the buffer that they share.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{array, io, slice};

use super::failure;
use super::protocol::{Address, Answer, Setup};
use super::sys::*;
use crate::agent::random;
use crate::agent::rdma_device::MESSAGE_SIZE;
use crate::wire::facts::NO_PROVIDER;
use crate::wire::probe::{MAX_STREAMS, QUEUE_PAIRS};

/// The most messages that a queue pair has outstanding.
pub const QUEUE_DEPTH: u32 = 128;
/// 67 ms, as 4.096 µs × 2ⁿ. With all retries, a dead path fails in half a second.
const ACK_TIMEOUT: u8 = 14;
const RETRIES: u8 = 7;
const HOP_LIMIT: u8 = 64;
const PSN_MASK: u32 = 0xff_ffff;
const REMOTE_ACCESS: c_uint = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

/// Room for one message. Atomic, since the NIC writes to it whenever the peer says so.
#[repr(align(4096))]
pub struct Slot(pub [AtomicU64; MESSAGE_SIZE as usize / 8]);

/// An object of the library, and the function that frees it.
struct Owned<T> {
    object: NonNull<T>,
    free: unsafe extern "C" fn(*mut T) -> c_int,
}

impl<T> Owned<T> {
    /// Takes `errno` if `object` is null.
    ///
    /// # Safety
    /// `free` must be able to free `object` when this is dropped.
    unsafe fn new(object: *mut T, free: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        let object = NonNull::new(object).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { object, free })
    }

    fn get(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.free)(self.get()) };
    }
}

/// The library's functions return an error number, or -1 with `errno`.
fn check(code: c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(code)),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Lends each device that has a provider, with its name.
fn with_devices<T>(
    verbs: &Verbs,
    action: impl FnOnce(Vec<(String, *mut ibv_device)>) -> T,
) -> Answer<T> {
    let mut count = 0;
    // SAFETY: the list has `count` devices, which live until it is freed. One that has been opened
    // lives on.
    unsafe {
        let list = NonNull::new((verbs.ibv_get_device_list)(&raw mut count));
        let list = list.ok_or_else(|| failure::no_devices(&io::Error::last_os_error()))?;
        let devices = slice::from_raw_parts(list.as_ptr(), count.unsigned_abs() as usize);
        let named = devices.iter().map(|&device| {
            let name = CStr::from_ptr((verbs.ibv_get_device_name)(device));
            (name.to_string_lossy().into_owned(), device)
        });
        let result = action(named.collect());
        (verbs.ibv_free_device_list)(list.as_ptr());
        Ok(result)
    }
}

pub fn device_names(verbs: &Verbs) -> Answer<Vec<String>> {
    with_devices(verbs, |devices| {
        devices.into_iter().map(|(name, _)| name).collect()
    })
}

fn open_device(verbs: &Verbs, name: &str) -> Answer<Owned<ibv_context>> {
    with_devices(verbs, |devices| {
        let found = devices.into_iter().find(|(own, _)| own == name);
        let (_, device) = found.ok_or(NO_PROVIDER)?;
        // SAFETY: the device is of the library's list.
        unsafe { Owned::new((verbs.ibv_open_device)(device), verbs.ibv_close_device) }
            .map_err(|error| failure::cannot_open(&error))
    })?
}

#[derive(Clone, Copy)]
pub enum Operation {
    Write,
    Read,
}

/// The fields are freed in their order, and each depends only on later ones.
pub struct Connection<'a> {
    queue_pairs: Vec<Owned<ibv_qp>>,
    completions: Owned<ibv_cq>,
    region: Owned<ibv_mr>,
    _domain: Owned<ibv_pd>,
    context: Owned<ibv_context>,
    slots: Box<[Slot]>,
    verbs: &'a Verbs,
    setup: Setup,
    own: Address,
    needs_grh: bool,
}

/// A connection that is ready to send.
pub struct Connected<'a> {
    connection: Connection<'a>,
    peer: Address,
}

impl<'a> Connection<'a> {
    pub fn open(verbs: &'a Verbs, setup: Setup) -> Answer<Self> {
        let slot = |_| Slot(array::from_fn(|_| AtomicU64::new(0)));
        // A low `memlock` then fails every kind of probe alike.
        let count = (setup.flow_labels.len()).clamp(QUEUE_PAIRS.into(), MAX_STREAMS.into());
        let slots: Box<[Slot]> = (0..count).map(slot).collect();
        let (buffer, length) = (slots.as_ptr().cast_mut().cast(), size_of_val(&*slots));
        let context = open_device(verbs, &setup.port.device)?;
        let failed = |what| move |error| failure::cannot_allocate(what, &error);
        let (mut port, mut gid) = (ibv_port_attr::default(), ibv_gid::default());
        let (device, number) = (context.get(), setup.port.port);

        // SAFETY: each call gets live objects, and structs of the header's layout. Each object is
        // freed before those that it was made from: here as a later local, then as an earlier field.
        // The slots don't move, and may be written through a shared reference.
        unsafe {
            check((verbs.ibv_query_port)(device, number, &raw mut port))
                .and_then(|()| {
                    let index = setup.gid_index.into();
                    check((verbs.ibv_query_gid)(device, number, index, &raw mut gid))
                })
                .map_err(|error| failure::cannot_open(&error))?;
            let domain = Owned::new((verbs.ibv_alloc_pd)(device), verbs.ibv_dealloc_pd)
                .map_err(failed("a protection domain"))?;

            let access = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS;
            let region = match verbs.ibv_reg_mr_iova2 {
                // Some CPUs take only half the rate from a NIC that keeps its writes in order.
                Some(register) => {
                    let access = access | IBV_ACCESS_RELAXED_ORDERING;
                    register(domain.get(), buffer, length, buffer as u64, access)
                }
                None => (verbs.ibv_reg_mr)(domain.get(), buffer, length, access),
            };
            let region =
                Owned::new(region, verbs.ibv_dereg_mr).map_err(failed("a memory region"))?;

            let entries = (QUEUE_DEPTH * count as u32).cast_signed();
            let none = ptr::null_mut();
            let completions = (verbs.ibv_create_cq)(device, entries, none, none, 0);
            let completions = Owned::new(completions, verbs.ibv_destroy_cq)
                .map_err(failed("a completion queue"))?;

            let create = |_| {
                let mut attributes = queue_pair_attributes(completions.get());
                let created = (verbs.ibv_create_qp)(domain.get(), &raw mut attributes);
                Owned::new(created, verbs.ibv_destroy_qp).map_err(failed("a queue pair"))
            };
            let flows = setup.flow_labels.iter().take(slots.len());
            let queue_pairs: Vec<_> = flows.map(create).collect::<Answer<_>>()?;

            let own = Address {
                lid: port.lid,
                gid: gid.0,
                mtu: port.active_mtu,
                queue_pairs: queue_pairs.iter().map(|qp| (*qp.get()).qp_num).collect(),
                first_psn: random() as u32 & PSN_MASK,
                buffer: buffer as u64,
                key: (*region.get()).rkey,
            };
            Ok(Self {
                needs_grh: setup.port.roce || port.flags & IBV_QPF_GRH_REQUIRED != 0,
                queue_pairs,
                completions,
                region,
                _domain: domain,
                context,
                slots,
                verbs,
                setup,
                own,
            })
        }
    }

    pub fn address(&self) -> &Address {
        &self.own
    }

    pub fn connect(self, peer: Address) -> Answer<Connected<'a>> {
        let ends = self.setup.flow_labels.iter().zip(&peer.queue_pairs);
        for (queue_pair, (&flow_label, &number)) in self.queue_pairs.iter().zip(ends) {
            for (mut attributes, mask) in self.transitions(&peer, flow_label, number) {
                let modify = self.verbs.ibv_modify_qp;
                // SAFETY: the queue pair is live, and the attributes have the header's layout.
                check(unsafe {
                    modify(queue_pair.get(), &raw mut attributes, mask | IBV_QP_STATE)
                })
                .map_err(|error| failure::cannot_connect(&error, self.setup.port.roce))?;
            }
        }
        Ok(Connected {
            connection: self,
            peer,
        })
    }

    /// The three steps that take a new queue pair to "ready to send", each with the fields it sets.
    fn transitions(
        &self,
        peer: &Address,
        flow_label: u32,
        number: u32,
    ) -> [(ibv_qp_attr, c_int); 3] {
        let setup = &self.setup;
        let init = ibv_qp_attr {
            qp_state: IBV_QPS_INIT,
            pkey_index: setup.pkey_index,
            port_num: setup.port.port,
            qp_access_flags: REMOTE_ACCESS,
            ..ibv_qp_attr::default()
        };
        let receive = ibv_qp_attr {
            qp_state: IBV_QPS_RTR,
            ah_attr: ibv_ah_attr {
                grh: ibv_global_route {
                    dgid: ibv_gid(peer.gid),
                    flow_label,
                    sgid_index: setup.gid_index,
                    hop_limit: HOP_LIMIT,
                    traffic_class: setup.traffic_class,
                },
                dlid: peer.lid,
                sl: setup.service_level,
                is_global: self.needs_grh.into(),
                port_num: setup.port.port,
                ..ibv_ah_attr::default()
            },
            path_mtu: self.own.mtu.min(peer.mtu),
            dest_qp_num: number,
            rq_psn: peer.first_psn,
            max_dest_rd_atomic: 1,
            min_rnr_timer: 1,
            ..ibv_qp_attr::default()
        };
        let send = ibv_qp_attr {
            qp_state: IBV_QPS_RTS,
            timeout: ACK_TIMEOUT,
            retry_cnt: RETRIES,
            sq_psn: self.own.first_psn,
            max_rd_atomic: 1,
            ..ibv_qp_attr::default()
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        [
            (init, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
            (
                receive,
                path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
            ),
            (send, retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
        ]
    }
}

fn queue_pair_attributes(completions: *mut ibv_cq) -> ibv_qp_init_attr {
    ibv_qp_init_attr {
        send_cq: completions,
        recv_cq: completions,
        cap: ibv_qp_cap {
            max_send_wr: QUEUE_DEPTH,
            max_recv_wr: 1,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        },
        qp_type: IBV_QPT_RC,
        ..ibv_qp_init_attr::default()
    }
}

impl Connected<'_> {
    pub fn queue_pairs(&self) -> usize {
        self.connection.queue_pairs.len()
    }

    /// The words of a queue pair's own slot.
    pub fn words(&self, queue_pair: usize) -> impl Iterator<Item = &AtomicU64> {
        self.connection.slots[queue_pair].0.iter()
    }

    /// Starts to copy `length` bytes between the queue pair's slots at the two ends.
    pub fn post(&self, queue_pair: usize, operation: Operation, length: u32) -> Answer<()> {
        let connection = &self.connection;
        let offset = (queue_pair * size_of::<Slot>()) as u64;
        let mut part = ibv_sge {
            addr: connection.own.buffer + offset,
            length,
            // SAFETY: the region is live.
            lkey: unsafe { (*connection.region.get()).lkey },
        };
        let mut request = ibv_send_wr {
            wr_id: queue_pair as u64,
            sg_list: &raw mut part,
            num_sge: 1,
            opcode: match operation {
                Operation::Write => IBV_WR_RDMA_WRITE,
                Operation::Read => IBV_WR_RDMA_READ,
            },
            send_flags: IBV_SEND_SIGNALED,
            remote_addr: self.peer.buffer.wrapping_add(offset),
            rkey: self.peer.key,
            ..ibv_send_wr::default()
        };
        let (queue_pair, mut refused) = (connection.queue_pairs[queue_pair].get(), ptr::null_mut());
        // SAFETY: the provider copies the request before it returns, and the NIC refuses any access
        // outside the region.
        check(unsafe {
            ((*connection.context.get()).post_send)(queue_pair, &raw mut request, &raw mut refused)
        })
        .map_err(|error| failure::of_device("post a work request", &error))
    }

    /// The queue pair of one message that has completed, if any has.
    pub fn poll(&self) -> Answer<Option<usize>> {
        let connection = &self.connection;
        let (queue, mut completion) = (connection.completions.get(), ibv_wc::default());
        // SAFETY: the queue is live, and there is room for the one completion that is asked for.
        let count = unsafe { ((*connection.context.get()).poll_cq)(queue, 1, &raw mut completion) };
        // What a read has brought is looked at only after this.
        std::sync::atomic::fence(Ordering::Acquire);
        match (count, completion.status) {
            (0, _) => Ok(None),
            (1.., IBV_WC_SUCCESS) => Ok(Some(completion.wr_id as usize)),
            (1.., _) => Err(failure::of_completion(
                &completion,
                connection.setup.port.roce,
            )),
            _ => Err(failure::of_device(
                "poll its completion queue",
                &io::ErrorKind::Other.into(),
            )),
        }
    }
}
