//! Starts agents as the tasks of Slurm steps, inside an allocation and without SSH.

mod gres;
mod step;

use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use color_eyre::eyre::eyre;
use color_eyre::{Result, Section};
use tokio::process::Command;
use tokio::sync::{OnceCell, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use self::gres::Devices;
use self::step::{Gres, PendingNode, StartResult, run_step};
use super::bootstrap::{Bootstrap, BootstrapAction, UploadMethod};
use super::channel::{Channel, ExitInfo};
use super::error::LaunchError;
use super::starter::{LaunchContext, LaunchTarget};
use super::throttle::MAX_HOLD;
use crate::model::HostSpec;

/// Each agent reads the commands of its whole step, and a frozen node can stall them all.
const NODES_PER_STEP: usize = 64;
/// How long a host waits for other hosts to share its step.
const BATCH_WINDOW: Duration = Duration::from_millis(200);
/// How long a node's Prolog may run, beyond `-t`. Health checks of GPU nodes take a minute or so.
const PROLOG_TIMEOUT: Duration = Duration::from_secs(120);
const PROLOG_RETRY: Duration = Duration::from_secs(1);
/// srun's error for a node that has not started its task after 20 s, by default.
const LAUNCH_TIMED_OUT: &str = "Socket timed out";
const NO_GRES: &str = "--gres=none";

pub struct Slurm {
    job: OsString,
    devices: OnceCell<HashMap<String, Devices>>,
    /// Hosts share a step only if they have the same action and GRES.
    batchers: Mutex<HashMap<(BootstrapAction, Gres), mpsc::UnboundedSender<PendingNode>>>,
}

impl Slurm {
    pub fn new() -> Result<Self> {
        let Some(job) = env::var_os("SLURM_JOB_ID").filter(|id| !id.is_empty()) else {
            return Err(eyre!("-R slurm works only inside an allocation, and SLURM_JOB_ID is not set"))
                .suggestion("run it as `salloc -N4 --exclusive fabtop check -R slurm`, or set SLURM_JOB_ID to a running job of yours");
        };
        Ok(Self {
            job,
            devices: OnceCell::new(),
            batchers: Mutex::default(),
        })
    }

    pub async fn start(
        &self,
        target: &mut LaunchTarget,
        context: &LaunchContext,
    ) -> Result<Channel, LaunchError> {
        let (host, limit) = (&target.spec, context.timeout);
        self.await_prolog(host, context).await?;
        let task = Task {
            host,
            context,
            script: context.script(UploadMethod::SlurmStep),
            limit,
        };
        let devices = self.devices_of(host, limit).await;
        let mut result = self.run(&task, devices.map(Devices::on_each_node)).await;
        if let Some(gpus) = devices.and_then(Devices::gpus_on_one_node)
            && refuses_gres(&result)
        {
            result = task.run_alone(Some(gpus)).await;
        }
        if refuses_gres(&result) {
            let note =
                "the agent runs without the job's GPUs, since Slurm refused them to its step";
            target.note = Some(note.into());
            result = self.run(&task, Some(NO_GRES.into())).await;
        }
        let result = result.ok_or_else(|| LaunchError::timed_out("srun", limit))?;
        let (channel, script) = result.map_err(|exit| no_task_error(&exit, host))?;
        script.finish(channel, host, limit).await
    }

    /// A job's first step on a node triggers its Prolog. If the Prolog is slow, srun kills the step on all
    /// its nodes. So the first step runs no agents, and is repeated until it succeeds.
    async fn await_prolog(
        &self,
        host: &HostSpec,
        context: &LaunchContext,
    ) -> Result<(), LaunchError> {
        let task = Task {
            host,
            context,
            script: context
                .script(UploadMethod::SlurmStep)
                .with_action(BootstrapAction::Ping),
            limit: context.timeout + PROLOG_TIMEOUT,
        };
        let started = async {
            loop {
                match self.run(&task, Some(NO_GRES.into())).await {
                    Some(Ok(_)) => return Ok(()),
                    Some(Err(exit)) if !task.may_await_prolog(&exit) => {
                        return Err(no_task_error(&exit, host));
                    }
                    _ => sleep(PROLOG_RETRY).await,
                }
            }
        };
        timeout(task.limit, started).await.unwrap_or_else(|_| {
            Err(LaunchError::transient(
                format!("srun started no task in {} s", task.limit.as_secs_f32()),
                "check whether the node's Prolog or slurmd hangs, or raise the timeout with -t",
            ))
        })
    }

    /// `None` also if the user has chosen the step's devices, in variables that srun reads.
    async fn devices_of(&self, host: &HostSpec, limit: Duration) -> Option<&Devices> {
        if env::var_os("SLURM_GRES")
            .or_else(|| env::var_os("SLURM_STEP_GRES"))
            .is_some()
        {
            return None;
        }
        let by_node = self.devices.get_or_init(|| gres::by_node(&self.job, limit));
        by_node.await.get(&host.name)
    }

    /// Starts a task, in a step shared with other hosts if possible. `None` on timeout.
    async fn run(&self, task: &Task<'_>, gres: Gres) -> Option<StartResult> {
        let batcher = self.batcher(&task.script, &gres);
        match request_task(task.host, task.limit, |request| drop(batcher.send(request))).await {
            Some(Ok(started)) => Some(Ok(started)),
            // All nodes may be in their Prologs, and a step for each would swamp the controller.
            Some(Err(exit)) if task.may_await_prolog(&exit) => Some(Err(exit)),
            // One node that is down, or outside the job, fails the step of all. So try alone.
            _ => task.run_alone(gres).await,
        }
    }

    fn batcher(&self, script: &Bootstrap, gres: &Gres) -> mpsc::UnboundedSender<PendingNode> {
        let mut batchers = self.batchers.lock().unwrap_or_else(PoisonError::into_inner);
        let start = || {
            let (batcher, pending) = mpsc::unbounded_channel();
            tokio::spawn(batch_into_steps(pending, script.clone(), gres.clone()));
            batcher
        };
        let entry = batchers.entry((script.action, gres.clone()));
        entry.or_insert_with(start).clone()
    }
}

/// A script that is to run on one host.
struct Task<'a> {
    host: &'a HostSpec,
    context: &'a LaunchContext,
    script: Bootstrap,
    /// How long a step may take to start it.
    limit: Duration,
}

impl Task<'_> {
    async fn run_alone(&self, gres: Gres) -> Option<StartResult> {
        let result = request_task(self.host, self.limit, |request| {
            tokio::spawn(run_step(vec![request], self.script.with_new_marker(), gres));
        });
        self.context.fanout.slot().run(MAX_HOLD, result).await
    }

    fn may_await_prolog(&self, exit: &ExitInfo) -> bool {
        self.script.action == BootstrapAction::Ping && exit.output.contains(LAUNCH_TIMED_OUT)
    }
}

/// What one of Slurm's programs prints. They hang while the controller is down, hence the limit.
pub async fn query_slurm(command: &mut Command, limit: Duration) -> io::Result<String> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(limit, output).await??;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(output.status.to_string())),
    }
}

fn refuses_gres(result: &Option<StartResult>) -> bool {
    matches!(result, Some(Err(exit)) if exit.output.contains("generic resource"))
}

fn no_task_error(exit: &ExitInfo, host: &HostSpec) -> LaunchError {
    LaunchError::transient(
        exit.describe("srun started no agent", host),
        "check with squeue that the job is running and includes this node",
    )
}

async fn request_task(
    host: &HostSpec,
    limit: Duration,
    submit: impl FnOnce(PendingNode),
) -> Option<StartResult> {
    let (reply, started) = oneshot::channel();
    let node = host.name.clone();
    submit(PendingNode { node, reply });
    timeout(limit, started).await.ok()?.ok()
}

async fn batch_into_steps(
    mut waiting: mpsc::UnboundedReceiver<PendingNode>,
    script: Bootstrap,
    gres: Gres,
) {
    while let Some(first) = waiting.recv().await {
        if waiting.len() < NODES_PER_STEP {
            sleep(BATCH_WINDOW).await;
        }
        let others = std::iter::from_fn(|| waiting.try_recv().ok());
        let pending = std::iter::once(first).chain(others).take(NODES_PER_STEP);
        tokio::spawn(run_step(
            pending.collect(),
            script.with_new_marker(),
            gres.clone(),
        ));
    }
}
