//! `-R slurm`, against real Slurm and with no SSH key.

use std::process::Stdio;
use std::{fs, thread};

use nix::sys::signal::Signal;

use super::assert_down;
use crate::support::{HEAD, HOME, Lab, Outcome, Report, SLURM_PROGRAMS, have_programs, wait_until};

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
        .filter(|_| have_programs(SLURM_PROGRAMS))
    else {
        return;
    };
    fs::remove_dir_all(lab.path(HEAD, format!("{HOME}/.ssh"))).unwrap();
    lab.sh("n2", "mount -t tmpfs -o noexec home /home");
    lab.fabric("n3").shape_out(50);
    lab.start_slurm("", "CPUs=1");
    let run = |command: &str| Outcome::of(&mut lab.salloc(command));

    let report = Report::from(run("-N6 fabtop check -R slurm --json"));
    report.assert_measured(30).assert_only("slow_host", &["n3"]);
    wait_until("the agents end", 5, || no_agent_runs(&lab));

    let report = Report::from(run(
        "-w n[1-2] fabtop check -R slurm --json --passive -w n[1-3]",
    ));
    assert_down(&report, &[("n3", &["srun", "includes this node"])]);

    let mut job = lab.salloc("-N6 fabtop check -R slurm --duration 1h");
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

fn slurm_lab(hosts: usize) -> Option<Lab> {
    Lab::of(hosts)
        .start()
        .filter(|_| have_programs(SLURM_PROGRAMS))
}

/// The GPUs that Slurm gave the agent on a host, once one runs there.
fn gpus_of_agent(lab: &Lab, host: &str) -> Option<usize> {
    let processes = lab.fabtop_processes(host);
    let agent = (processes.iter())
        .find(|p| p.command.starts_with("./fabtop-agent") && p.command.contains("serve"))?;
    let environment = fs::read_to_string(format!("/proc/{}/environ", agent.pid)).ok()?;
    let mut variables = environment.split('\0');
    let devices = variables.find_map(|variable| variable.strip_prefix("CUDA_VISIBLE_DEVICES="));
    Some(devices.map_or(0, |devices| devices.split(',').count()))
}

#[test]
fn agents_start_in_any_gpu_job_and_see_its_gpus() {
    let Some(lab) = slurm_lab(3) else { return };
    lab.sh(HEAD, "for n in 0 1 2; do mknod gpu$n c 195 $n; done");
    let devices = lab.dir().join("gpu[0-2]");
    lab.file(
        "gres.conf",
        format!("Name=gpu Type=a100 File={}\n", devices.display()),
    );
    let settings = "SelectType=select/cons_tres\nGresTypes=gpu\nSlurmdParameters=config_overrides";
    lab.start_slurm(settings, "CPUs=8 Gres=gpu:a100:3");

    for (job, hosts, gpus) in [
        ("--gpus=6", "-x n3", &[3, 2][..]),
        ("--gpus=7", "-w n[1-3]", &[3, 3, 1]),
        ("--gres=gpu:2 --ntasks-per-gpu=2", "-w n[1-3]", &[2, 2, 2]),
        (
            "-n6 --gpus-per-task=1 --cpus-per-gpu=2 --ntasks-per-node=2",
            "-x n3",
            &[2, 2],
        ),
        ("--exclusive", "-w n[1-3]", &[3, 3, 3]),
    ] {
        let command =
            format!("-N3 {job} fabtop check -R slurm --json --passive --duration 2s {hosts}");
        let mut seen = vec![None; gpus.len()];
        let outcome = thread::scope(|scope| {
            let check = scope.spawn(|| Outcome::of(&mut lab.salloc(&command)));
            wait_until("the check ends", 60, || {
                for (host, seen) in lab.hosts().into_iter().zip(&mut seen) {
                    *seen = seen.or_else(|| gpus_of_agent(&lab, host));
                }
                check.is_finished()
            });
            check.join().unwrap()
        });
        let report = Report::from(outcome);
        assert_down(&report, &[]);
        assert_eq!(
            seen.into_iter().flatten().collect::<Vec<_>>(),
            gpus,
            "{job}: {report}"
        );
    }

    let command = "-N3 --gpus=6 env SLURM_GRES=none fabtop check -R slurm --json --passive -x n3";
    assert_down(&Report::from(Outcome::of(&mut lab.salloc(command))), &[]);

    lab.install(HEAD, "scontrol", "#!/bin/sh\nexit 1");
    let command = "-N3 --gpus=7 fabtop check -R slurm --json --passive -x n1";
    let report = Report::from(Outcome::of(&mut lab.salloc(command)));
    assert_down(report.assert_note("without the job's GPUs"), &[]);
}

/// srun gives up on a node after 20 s, and then kills the step on the quick node too.
#[test]
fn a_slow_prolog_loses_neither_its_own_nodes_nor_the_others() {
    let Some(lab) = slurm_lab(4) else { return };
    for (host, seconds) in lab.hosts().into_iter().zip([0, 0, 25, 25]) {
        lab.install(host, "prolog", format!("#!/bin/sh\n/bin/sleep {seconds}"));
    }
    lab.install(HEAD, "prolog", "#!/bin/sh");
    lab.start_slurm("Prolog=/usr/local/bin/prolog", "CPUs=1");
    let command = "-N4 fabtop check -R slurm --json --no-bandwidth";
    let report = Report::from(Outcome::of(&mut lab.salloc(command)));
    assert_down(&report, &[]);
    assert_eq!(report.pairs().len(), 12, "{report}");
}
