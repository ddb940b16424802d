//! One run of srun. Its tasks share srun's stdin and stdout, which are split into a channel per host.

use std::collections::{HashMap, HashSet};
use std::env;
use std::time::Duration;

use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::launch::agent_binary::helper_for;
use crate::launch::bootstrap::Bootstrap;
use crate::launch::channel::{Channel, EXIT_TIMEOUT, ExitInfo, OutputTail, ProcessGroup, Relay};
use crate::wire::frame::{self, text};

/// How often a silent step checks for hosts that have stopped waiting.
const CANCEL_POLL: Duration = Duration::from_secs(1);
/// Every task reads all of srun's input, so hosts that ask within this time share one copy of the helper.
const HELPER_BATCH: Duration = Duration::from_millis(500);

/// Prefixes of the variables in which salloc and sbatch describe the job's own tasks. srun would apply them
/// to the agents' step.
const JOB_OPTIONS: &[&str] = &[
    "SLURM_CPU",
    "SLURM_DIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPU",
    "SLURM_HINT",
    "SLURM_MEM_",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_STD",
    "SLURM_THREADS_PER_CORE",
    "SLURM_TRES_",
    "SLURM_UNBUFFEREDIO",
    "SRUN_CPUS_PER_TASK",
    "SRUN_ERROR",
    "SRUN_OUTPUT",
];

/// The option of srun that asks for devices. Without one, a step inherits the job's request.
pub type Gres = Option<String>;

/// A node whose task has not replied yet.
pub struct PendingNode {
    pub node: String,
    pub reply: oneshot::Sender<StartResult>,
}

pub type StartResult = Result<(Channel, Bootstrap), ExitInfo>;

fn srun(pending: &[PendingNode], script: &Bootstrap, gres: Gres) -> Command {
    let mut command = Command::new("srun");
    for (name, _) in env::vars_os() {
        let begins_with = |prefix: &&str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if JOB_OPTIONS.iter().any(begins_with) {
            command.env_remove(name);
        }
    }
    command
        .arg(format!(
            "--nodelist={}",
            pending.iter().map(|request| &request.node).join(",")
        ))
        .arg(format!("--nodes={}", pending.len()))
        .arg(format!("--ntasks={}", pending.len()))
        .args(gres)
        .args([
            "--ntasks-per-node=1",
            "--overlap",
            "--cpu-bind=none",
            "--mpi=none",
        ])
        .args(["--no-kill", "--kill-on-bad-exit=0", "--wait=0"])
        .args(["--label", "--input=all", "--chdir=/", "--job-name=fabtop"])
        .args(["/bin/sh", "-c", &script.text()])
        .process_group(0);
    command
}

/// Runs srun until it exits, or until every host has closed its channel.
pub async fn run_step(pending: Vec<PendingNode>, script: Bootstrap, gres: Gres) {
    let spawned = ProcessGroup::spawn(&mut srun(&pending, &script, gres));
    let (stdin, mut stdin_queue) = mpsc::unbounded_channel::<String>();
    let (helper_broadcast, helper_requests) = mpsc::unbounded_channel();
    let broadcasting = broadcast_helpers(helper_requests, stdin.downgrade());
    let mut step = Step {
        script,
        helper_broadcast,
        stdin: stdin.downgrade(),
        pending: pending
            .into_iter()
            .map(|request| (request, stdin.clone()))
            .collect(),
        tasks: HashMap::new(),
        sent_archs: HashSet::new(),
        stderr: OutputTail::default(),
    };
    drop(stdin);
    match spawned {
        Ok((_srun, mut input, output, errors)) => {
            let feed = async move {
                while let Some(lines) = stdin_queue.recv().await
                    && input.write_all(lines.as_bytes()).await.is_ok()
                {}
                drop(input);
                sleep(EXIT_TIMEOUT).await;
            };
            tokio::select! {
                () = feed => {}
                () = broadcasting => {}
                () = step.read_output(output, errors) => {}
            }
        }
        Err(error) => step
            .stderr
            .push(format!("cannot run srun: {error}").as_bytes()),
    }
    let stderr = step.stderr.text();
    for (request, _) in step.pending {
        let exit = ExitInfo {
            status: None,
            output: stderr.clone(),
        };
        let _ = request.reply.send(Err(exit));
    }
}

async fn broadcast_helpers(
    mut requests: mpsc::UnboundedReceiver<String>,
    stdin: mpsc::WeakUnboundedSender<String>,
) {
    let mut archs = Vec::new();
    while requests.recv_many(&mut archs, usize::MAX).await > 0 {
        for arch in archs.drain(..).unique() {
            let (address, helper) = (text::broadcast_address(&arch), helper_for(&arch));
            if let Some((stdin, frame)) = stdin.upgrade().zip(frame::encode(&helper).ok()) {
                let _ = stdin.send(text::wrap(&address, &frame) + &text::end(&address));
            }
        }
        sleep(HELPER_BATCH).await;
    }
}

/// Writes to srun's stdin, which stays open as long as any host holds a sender.
type StepInput = mpsc::UnboundedSender<String>;

struct Step {
    script: Bootstrap,
    helper_broadcast: mpsc::UnboundedSender<String>,
    stdin: mpsc::WeakUnboundedSender<String>,
    pending: Vec<(PendingNode, StepInput)>,
    /// By task number.
    tasks: HashMap<String, mpsc::Sender<TaskOutput>>,
    /// The architectures whose agent has been sent.
    sent_archs: HashSet<String>,
    /// srun's own error output.
    stderr: OutputTail,
}

enum TaskOutput {
    Stdout(Vec<u8>),
    Stderr(String),
}

impl Step {
    async fn read_output(&mut self, output: ChildStdout, errors: ChildStderr) {
        let mut output = BufReader::new(output).split(b'\n');
        let mut errors = BufReader::new(errors).split(b'\n');
        let (mut output_open, mut errors_open) = (true, true);
        while output_open || errors_open {
            tokio::select! {
                line = output.next_segment(), if output_open => match line {
                    Ok(Some(line)) => self.on_stdout(&String::from_utf8_lossy(&line)).await,
                    _ => output_open = false,
                },
                line = errors.next_segment(), if errors_open => match line {
                    Ok(Some(line)) => self.on_stderr(&String::from_utf8_lossy(&line)).await,
                    _ => errors_open = false,
                },
                () = sleep(CANCEL_POLL) => {}
            }
            self.pending
                .retain(|(request, _)| !request.reply.is_closed());
        }
    }

    async fn on_stdout(&mut self, line: &str) {
        let Some((task, payload)) = line.trim_start().split_once(": ") else {
            return;
        };
        match self.script.parse_reply(payload) {
            Some(("ready", node)) => return self.attach(task, node),
            Some(("send", arch)) => self.send_agent(arch),
            _ => {}
        }
        let bytes = text::unwrap(task, payload.as_bytes());
        let bytes = bytes.unwrap_or_else(|| format!("{payload}\n").into_bytes());
        if let Some(task) = self.tasks.get(task) {
            let _ = task.send(TaskOutput::Stdout(bytes)).await;
        }
    }

    async fn on_stderr(&mut self, line: &str) {
        let labelled = line.trim_start().split_once(": ");
        match labelled.and_then(|(task, payload)| Some((self.tasks.get(task)?, payload))) {
            Some((task, payload)) => {
                drop(task.send(TaskOutput::Stderr(format!("{payload}\n"))).await)
            }
            None => self.stderr.push(format!("{line}\n").as_bytes()),
        }
    }

    fn attach(&mut self, task: &str, node: &str) {
        if let Some(index) = self
            .pending
            .iter()
            .position(|(request, _)| request.node == node)
        {
            let (request, stdin) = self.pending.swap_remove(index);
            let (sender, task_output) = mpsc::channel(64);
            self.tasks.insert(task.to_owned(), sender);
            let task_input = TaskInput {
                task: task.to_owned(),
                stdin,
            };
            let mut channel = Channel::relayed(|relay| relay_task(relay, task_input, task_output));
            channel.helper_broadcast = Some(self.helper_broadcast.clone());
            let _ = request.reply.send(Ok((channel, self.script.clone())));
        }
    }

    /// Sends the agent once per step: a task that asks later finds it waiting on its stdin.
    fn send_agent(&mut self, arch: &str) {
        if let (Some(agent), Some(stdin)) = (self.script.agent(arch), self.stdin.upgrade())
            && self.sent_archs.insert(arch.to_owned())
        {
            let _ = stdin.send(text::wrap(arch, &agent.bytes) + &text::end(arch));
        }
    }
}

/// Writes to one task, and closes that task's input on drop.
struct TaskInput {
    task: String,
    stdin: StepInput,
}

impl Drop for TaskInput {
    fn drop(&mut self) {
        let _ = self.stdin.send(text::end(&self.task));
    }
}

async fn relay_task(
    relay: Relay,
    task_input: TaskInput,
    mut task_output: mpsc::Receiver<TaskOutput>,
) -> ExitInfo {
    let Relay {
        mut input,
        mut output,
    } = relay;
    let mut stderr = OutputTail::default();
    let send = async move {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = input.read(&mut buffer).await {
            let _ = task_input
                .stdin
                .send(text::wrap(&task_input.task, &buffer[..count]));
        }
        drop(task_input);
        // srun does not report when a single task exits.
        sleep(EXIT_TIMEOUT / 2).await;
    };
    let receive = async {
        while let Some(received) = task_output.recv().await {
            match received {
                TaskOutput::Stdout(bytes) => drop(output.write_all(&bytes).await),
                TaskOutput::Stderr(payload) => stderr.push(payload.as_bytes()),
            }
        }
    };
    tokio::select! {
        () = send => {}
        () = receive => {}
    }
    ExitInfo {
        status: None,
        output: stderr.text(),
    }
}
