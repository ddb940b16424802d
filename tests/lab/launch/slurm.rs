//! `-R slurm`, against real Slurm and with no SSH key.

use std::fs;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use super::assert_down;
use crate::support::{HEAD, HOME, Lab, Outcome, Report, have_programs, wait_until};

const PROGRAMS: &[&str] = &["munged", "mungekey", "slurmctld", "slurmd", "salloc"];

fn start_slurm(lab: &Lab) {
    let dir = lab.dir().with_file_name("slurm");
    let (dir, head, nodes) = (
        dir.display(),
        lab.management(HEAD).address(),
        lab.host_list(),
    );
    lab.file("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
    let conf = lab.file(
        "slurm.conf",
        format!(
            "ClusterName=lab\nSlurmctldHost={HEAD}({head})\nAuthInfo=socket={dir}/munge\n\
             StateSaveLocation={dir}/state\nSlurmdSpoolDir={dir}/spool-%n\n\
             SlurmctldPidFile={dir}/ctld.pid\nSlurmdPidFile={dir}/%n.pid\n\
             SlurmctldLogFile={dir}/ctld.log\nSlurmdLogFile={dir}/%n.log\n\
             ProctrackType=proctrack/linuxproc\nMailProg=/bin/true\n\
             NodeName={nodes} CPUs=1\nPartitionName=all Nodes=ALL Default=YES\n"
        ),
    );
    lab.sh(
        HEAD,
        &format!(
            "mkdir {dir}; cd {dir}; mungekey -k {dir}/key
             munged -f --key-file=key -S {dir}/munge --pid-file=munge.pid --log-file=munge.log --seed-file=seed
             SLURM_CONF={conf} slurmctld"
        ),
    );
    for host in lab.hosts() {
        lab.sh(host, &format!("SLURM_CONF={conf} slurmd -N {host}"));
    }
    let idle = || lab.sh(HEAD, &format!("SLURM_CONF={conf} sinfo -ht idle -o %D"));
    wait_until("all nodes are idle", 60, || {
        idle().trim() == lab.hosts().len().to_string()
    });
}

fn salloc(lab: &Lab, command: &str) -> Command {
    let mut salloc = lab.user_command(HEAD, "salloc");
    salloc.env("SLURM_CONF", lab.dir().join("slurm.conf"));
    salloc.args(command.split(' '));
    salloc
}

fn no_agent_runs(lab: &Lab) -> bool {
    lab.hosts()
        .iter()
        .all(|host| lab.fabtop_processes(host).is_empty())
}

#[test]
fn an_allocation_is_measured_with_no_ssh_and_nothing_is_left_running() {
    let Some(lab) = Lab::of(6)
        .mbit(200)
        .start()
        .filter(|_| have_programs(PROGRAMS))
    else {
        return;
    };
    fs::remove_dir_all(lab.path(HEAD, format!("{HOME}/.ssh"))).unwrap();
    lab.sh("n2", "mount -t tmpfs -o noexec home /home");
    lab.fabric("n3").shape_out(50);
    start_slurm(&lab);
    let run = |command: &str| Outcome::of(&mut salloc(&lab, command));

    let report = Report::from(run("-N6 fabtop check -R slurm --json"));
    report.assert_measured(30).assert_only("slow_host", &["n3"]);
    wait_until("the agents end", 5, || no_agent_runs(&lab));

    let report = Report::from(run(
        "-w n[1-2] fabtop check -R slurm --json --passive -w n[1-3]",
    ));
    assert_down(&report, &[("n3", &["srun", "holds this node"])]);

    let mut job = salloc(&lab, "-N6 fabtop check -R slurm --duration 1h");
    let mut job = job
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("agents run", 20, || !no_agent_runs(&lab));
    let mut heads = lab.processes(HEAD);
    heads.retain(|process| process.command.starts_with("fabtop "));
    heads[0].signal(Signal::SIGKILL);
    wait_until("the agents end", 5, || no_agent_runs(&lab));
    job.wait().unwrap();

    assert_eq!(run("-N6 fabtop clean -R slurm").stdout, "n[1-6]: cleaned\n");
}
