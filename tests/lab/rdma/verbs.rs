//! The verbs helper on hosts whose libibverbs is a stand-in, which can be made to fail.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use super::stand_ins::{assert_failed, install_nic, roce_lab};
use crate::support::{
    Lab, Outcome, Process, Report, SLURM_PROGRAMS, have_programs, run, skip, wait_until,
};

const LIBRARY: &str = "/usr/lib/x86_64-linux-gnu/libibverbs.so.1";

/// A device that completes messages at 94 Gb/s, and keeps what is written for reads to return. It logs
/// each connection to `/tmp/verbs.log`, and has the fault that `/tmp/verbs.fault` names.
const STAND_IN: &str = r#"
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#undef ibv_query_port
#undef ibv_reg_mr
#define NEW(type) ((type *)calloc(1, sizeof(type)))

struct queue { struct ibv_cq cq; struct { uint64_t id; double due; } work[1024]; unsigned first, end; int fails, corrupts; };
struct pair { struct ibv_qp qp; int has_data; char data[65536]; };

static int has(const char *fault) {
    char named[32] = "";
    FILE *file = fopen("/tmp/verbs.fault", "r");
    if (file) { if (!fgets(named, sizeof named, file)) named[0] = 0; fclose(file); }
    return !strcmp(named, fault);
}
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
static int post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    struct queue *queue = (struct queue *)qp->send_cq;
    struct pair *pair = (struct pair *)qp;
    char *local = (char *)wr->sg_list->addr;
    if (wr->opcode == IBV_WR_RDMA_READ) memcpy(local, pair->data, wr->sg_list->length);
    else if (!pair->has_data++) { memcpy(pair->data, local, wr->sg_list->length); pair->data[40000] ^= queue->corrupts; }
    double start = queue->end > queue->first ? queue->work[(queue->end - 1) % 1024].due : now() + 3e-6;
    queue->work[queue->end % 1024].id = wr->wr_id;
    queue->work[queue->end++ % 1024].due = start + wr->sg_list->length * 8 / 94e9;
    return 0;
}
static int poll(struct ibv_cq *cq, int most, struct ibv_wc *wc) {
    struct queue *queue = (struct queue *)cq;
    if (queue->first == queue->end || now() < queue->work[queue->first % 1024].due + queue->fails * 0.5) return 0;
    *wc = (struct ibv_wc){.wr_id = queue->work[queue->first++ % 1024].id, .status = queue->fails ? IBV_WC_RETRY_EXC_ERR : 0};
    return 1;
}

struct ibv_device **ibv_get_device_list(int *count) {
    static struct ibv_device device, *list[] = {&device, 0};
    *count = !has("no provider");
    return list;
}
void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *device) { return "mlx5_0"; }
struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct ibv_context *context = NEW(struct ibv_context);
    context->ops.post_send = post;
    context->ops.poll_cq = poll;
    return context;
}
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attributes) {
    *(struct ibv_port_attr *)attributes = (struct ibv_port_attr){.active_mtu = IBV_MTU_4096, .lid = 7};
    return 0;
}
int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) { return 0; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return NEW(struct ibv_pd); }
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) { return NEW(struct ibv_mr); }
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own, struct ibv_comp_channel *channel, int vector) {
    struct queue *queue = NEW(struct queue);
    queue->fails = has("no answer");
    queue->corrupts = has("corrupts");
    return &queue->cq;
}
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attributes) {
    struct pair *pair = NEW(struct pair);
    pair->qp.send_cq = attributes->send_cq;
    return &pair->qp;
}
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *to, int mask) {
    FILE *log = fopen("/tmp/verbs.log", "a");
    struct ibv_ah_attr *path = &to->ah_attr;
    if (mask & IBV_QP_PKEY_INDEX) fprintf(log, "pkey %d\n", to->pkey_index);
    if (mask & IBV_QP_AV)
        fprintf(log, "path global %d gid %d tclass %d sl %d\n", path->is_global, path->grh.sgid_index, path->grh.traffic_class, path->sl);
    fclose(log);
    return mask & IBV_QP_AV && has("wrong GID") ? ETIMEDOUT : 0;
}
#define FREES(name, type) int name(struct type *object) { free(object); return 0; }
FREES(ibv_close_device, ibv_context) FREES(ibv_dealloc_pd, ibv_pd) FREES(ibv_dereg_mr, ibv_mr)
FREES(ibv_destroy_cq, ibv_cq) FREES(ibv_destroy_qp, ibv_qp)
"#;

/// Gives the hosts the stand-in, and takes their perftest away.
fn with_verbs(lab: Lab) -> Option<Lab> {
    if !fs::exists("/usr/include/infiniband/verbs.h").unwrap() || !fs::exists(LIBRARY).unwrap() {
        skip("libibverbs-dev is not installed");
        return None;
    }
    let (source, library) = (lab.file("verbs.c", STAND_IN), lab.dir().join("verbs.so"));
    let flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror", &source, "-o"];
    run(Command::new("cc").args(flags).arg(&library));
    for host in lab.hosts() {
        lab.overlay(host, LIBRARY, fs::read(&library).unwrap());
        lab.sh(host, "rm -f /usr/local/bin/ib_write_*");
        if fs::exists("/usr/bin/ib_write_bw").unwrap() {
            lab.overlay(host, "/usr/bin/ib_write_bw", "");
        }
    }
    Some(lab)
}

fn infiniband_lab(hosts: usize) -> Option<Lab> {
    let lab = Lab::of(hosts).rails(0).start()?;
    for host in lab.hosts() {
        let write = install_nic(&lab, host, "InfiniBand");
        write("pkeys/0", "0x7fff");
        write("pkeys/1", "0x8001");
    }
    with_verbs(lab)
}

#[track_caller]
fn assert_logged(lab: &Lab, host: &str, lines: [&str; 2]) {
    let log = fs::read_to_string(lab.path(host, "/tmp/verbs.log")).unwrap();
    assert!(log.lines().all(|line| lines.contains(&line)), "{log}");
}

#[track_caller]
fn assert_measured_with_verbs(report: &Report, from: &str, to: &str) {
    let pair = report.pair(from, to);
    assert_eq!(pair["rdma_tool"], "verbs", "{report}");
    // A sender that lost its core says so.
    let least = if pair["cpu_bound"] == true {
        0.0
    } else {
        80_000.0
    };
    assert!(
        (least..=94_000.0).contains(&report.mbit(from, to)),
        "{report}"
    );
    assert!(report.rtt_us(from, to) >= 3.0, "{report}");
}

fn helper(lab: &Lab, host: &str) -> Option<Process> {
    let mut processes = lab.processes(host).into_iter();
    processes.find(|process| process.command == "fabtop-verbs")
}

#[test]
fn roce_is_measured_with_each_hosts_gid_and_the_traffic_class() {
    let Some(lab) = roce_lab(2).and_then(with_verbs) else {
        return;
    };
    let report = lab.check(&["--tclass", "106"]);
    assert_measured_with_verbs(report.assert_clean(), "n1", "n2");
    assert_logged(
        &lab,
        "n1",
        ["pkey 0", "path global 1 gid 3 tclass 106 sl 0"],
    );
    assert_logged(
        &lab,
        "n2",
        ["pkey 0", "path global 1 gid 5 tclass 106 sl 0"],
    );
    lab.assert_nothing_left(5);
}

#[test]
fn infiniband_is_measured_in_its_partition_with_the_service_level() {
    let Some(lab) = infiniband_lab(2) else { return };
    assert_measured_with_verbs(lab.check(&["--sl", "3"]).assert_clean(), "n2", "n1");
    assert_logged(&lab, "n2", ["pkey 1", "path global 0 gid 0 tclass 0 sl 3"]);
}

#[test]
fn each_failure_gives_a_failed_pair_with_its_own_remedy() {
    let Some(lab) = roce_lab(3).and_then(with_verbs) else {
        return;
    };
    for (fault, words) in [
        ("corrupts", ["read back differs", "memory"]),
        ("no answer", ["retries exceeded", "4791"]),
        ("wrong GID", ["can't be connected", "GID"]),
        (
            "no provider",
            ["does not list the device", "ibverbs-providers"],
        ),
    ] {
        lab.write("n2", "/tmp/verbs.fault", fault);
        let report = lab.check(&[]);
        assert_failed(&report, "n2", "n1", &words);
        assert_measured_with_verbs(&report, "n1", "n3");
    }
    lab.overlay("n2", LIBRARY, "");
    assert_failed(
        &lab.check(&[]),
        "n1",
        "n2",
        &["can't be loaded", "rdma-core"],
    );
    lab.assert_nothing_left(5);
}

#[test]
fn the_helper_goes_only_to_rdma_hosts_is_replaced_when_it_dies_and_ends_with_its_agent() {
    let Some(lab) = infiniband_lab(3) else { return };
    lab.sh("n3", "rm -r /sys/class/infiniband");
    let mut head = lab
        .fabtop(&["check", "-w", "n[1-3]", "--duration", "1h"])
        .spawn()
        .unwrap();
    let has_probed = |host| fs::exists(lab.path(host, "/tmp/verbs.log")).unwrap();
    wait_until("n1 has probed", 20, || has_probed("n1"));
    assert!(!lab.fabtop_processes("n3").is_empty() && helper(&lab, "n3").is_none());

    let first = helper(&lab, "n1").unwrap();
    first.signal(Signal::SIGKILL);
    wait_until("the helper is replaced", 20, || {
        helper(&lab, "n1").is_some_and(|new| new.pid != first.pid)
    });
    fs::remove_file(lab.path("n1", "/tmp/verbs.log")).unwrap();
    wait_until("n1 has probed again", 30, || has_probed("n1"));

    // A helper that can't read its input must end too.
    helper(&lab, "n2").unwrap().signal(Signal::SIGSTOP);
    head.kill().unwrap();
    head.wait().unwrap();
    lab.assert_nothing_left(5);
}

#[test]
fn a_peer_that_dies_in_mid_transfer_is_named_and_hangs_nothing() {
    let Some(lab) = infiniband_lab(3) else { return };
    lab.write("n2", "/tmp/verbs.fault", "no answer");
    let report = std::thread::scope(|scope| {
        let check = scope.spawn(|| lab.check(&[]));
        wait_until("n2 is connected", 20, || {
            fs::exists(lab.path("n2", "/tmp/verbs.log")).unwrap()
        });
        lab.stop("n2");
        check.join().unwrap()
    });
    assert_eq!(report.host("n2")["state"], "unreachable", "{report}");
    assert!(
        report
            .pairs()
            .iter()
            .all(|pair| pair["bits_per_second"] != 0),
        "{report}"
    );
    assert_measured_with_verbs(&report, "n1", "n3");
}

#[test]
fn hosts_that_share_the_input_of_srun_each_get_the_helper() {
    if !have_programs(SLURM_PROGRAMS) {
        return;
    }
    let Some(lab) = infiniband_lab(3) else { return };
    lab.start_slurm("", "");
    let report = Report::from(Outcome::of(
        &mut lab.salloc("-N3 fabtop check -R slurm --json"),
    ));
    report.assert_measured(6);
    assert_measured_with_verbs(&report, "n3", "n1");
}
