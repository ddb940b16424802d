//! Agents as the tasks of Slurm steps, inside an allocation and with no SSH.
//!
//! The tasks of a step share srun's stdin and stdout. A `Step` parts them into a line for each host.

use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use color_eyre::eyre::eyre;
use color_eyre::{Result, Section};
use itertools::Itertools;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::sync::{OnceCell, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::failure::Failure;
use super::gres::{self, Devices};
use super::line::{Ending, Group, LAST_WORDS, Line, Relay, Tail};
use super::queue::PATIENCE;
use super::script::{Audience, Errand, Script};
use super::starter::{Common, Target};
use crate::model::HostSpec;
use crate::wire::frame::text;

/// Each agent reads the commands of its whole step, and a frozen node can stall them all.
const NODES_PER_STEP: usize = 64;
/// How long a host waits for others to share its step.
const GATHERING: Duration = Duration::from_millis(200);
/// How long a node's Prolog may run, beyond `-t`. Health checks of GPU nodes take a minute or so.
const PROLOG: Duration = Duration::from_secs(120);
/// What srun says of a node that has not started its task after 20 s, by default.
const LAUNCH_TIMED_OUT: &str = "Socket timed out";
const NO_GRES: &str = "--gres=none";

/// How the variables begin in which salloc and sbatch describe the job's own tasks. srun would take
/// them for options of the agents' step.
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

pub struct Slurm {
    job: OsString,
    devices: OnceCell<HashMap<String, Devices>>,
    /// Hosts share a step only with those that have the same errand and GRES.
    gatherers: Mutex<HashMap<(Errand, Gres), mpsc::UnboundedSender<Seat>>>,
}

/// The option of srun that asks for devices. Without one, a step inherits the job's request.
type Gres = Option<String>;

/// A host that waits for its task to speak.
struct Seat {
    node: String,
    answer: oneshot::Sender<Answer>,
}

type Answer = Result<(Line, Script), Ending>;

impl Slurm {
    pub fn new() -> Result<Self> {
        let Some(job) = env::var_os("SLURM_JOB_ID").filter(|id| !id.is_empty()) else {
            return Err(eyre!("-R slurm works only inside an allocation, and SLURM_JOB_ID is not set"))
                .suggestion("run it as `salloc -N4 --exclusive fabtop check -R slurm`, or set SLURM_JOB_ID to a running job of yours");
        };
        Ok(Self {
            job,
            devices: OnceCell::new(),
            gatherers: Mutex::default(),
        })
    }

    pub async fn start(&self, target: &mut Target, common: &Common) -> Result<Line, Failure> {
        let (host, limit) = (&target.spec, common.timeout);
        self.await_prolog(host, common).await?;
        let task = Task {
            host,
            common,
            script: common.script(Audience::Step),
            limit,
        };
        let devices = self.devices_of(host, limit).await;
        let mut answer = self.run(&task, devices.map(Devices::on_each_node)).await;
        if let Some(gpus) = devices.and_then(Devices::gpus_on_one_node)
            && refuses_gres(&answer)
        {
            answer = task.run_alone(Some(gpus)).await;
        }
        if refuses_gres(&answer) {
            let note =
                "the agent runs without the job's GPUs, since Slurm refused them to its step";
            target.note = Some(note.into());
            answer = self.run(&task, Some(NO_GRES.into())).await;
        }
        let answer = answer.ok_or_else(|| Failure::timed_out("srun", limit))?;
        let (line, script) = answer.map_err(|ending| no_task(&ending, host))?;
        script.finish(line, host, limit).await
    }

    /// A job's first step on a node sets off its Prolog. If that is slow, srun kills the step on all
    /// its nodes. So the first step holds no agents, and is repeated until the node runs it.
    async fn await_prolog(&self, host: &HostSpec, common: &Common) -> Result<(), Failure> {
        let task = Task {
            host,
            common,
            script: common.script(Audience::Step).with_errand(Errand::Answer),
            limit: common.timeout + PROLOG,
        };
        let answered = async {
            loop {
                match self.run(&task, Some(NO_GRES.into())).await {
                    Some(Ok(_)) => return Ok(()),
                    Some(Err(ending)) if !task.may_await_prolog(&ending) => {
                        return Err(no_task(&ending, host));
                    }
                    _ => sleep(PATIENCE).await,
                }
            }
        };
        timeout(task.limit, answered).await.unwrap_or_else(|_| {
            Err(Failure::passing(
                format!("srun started no task in {} s", task.limit.as_secs_f32()),
                "see whether the node's Prolog or slurmd hangs, or allow longer with -t",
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

    /// Starts a task, in a step with other hosts if that works. `None` if its time runs out.
    async fn run(&self, task: &Task<'_>, gres: Gres) -> Option<Answer> {
        let gatherer = self.gatherer(&task.script, &gres);
        match ask(task.host, task.limit, |seat| drop(gatherer.send(seat))).await {
            Some(Ok(started)) => Some(Ok(started)),
            // All nodes may be in their Prologs, and a step for each would swamp the controller.
            Some(Err(ending)) if task.may_await_prolog(&ending) => Some(Err(ending)),
            // One node that is down, or outside the job, fails the step of all. So try alone.
            _ => task.run_alone(gres).await,
        }
    }

    fn gatherer(&self, script: &Script, gres: &Gres) -> mpsc::UnboundedSender<Seat> {
        let mut gatherers = self
            .gatherers
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let start = || {
            let (gatherer, seats) = mpsc::unbounded_channel();
            tokio::spawn(gather(seats, script.clone(), gres.clone()));
            gatherer
        };
        let entry = gatherers.entry((script.errand, gres.clone()));
        entry.or_insert_with(start).clone()
    }
}

/// A script that is to run on one host.
struct Task<'a> {
    host: &'a HostSpec,
    common: &'a Common,
    script: Script,
    /// How long a step may take to start it.
    limit: Duration,
}

impl Task<'_> {
    async fn run_alone(&self, gres: Gres) -> Option<Answer> {
        let answer = ask(self.host, self.limit, |seat| {
            tokio::spawn(run_step(vec![seat], self.script.remarked(), gres));
        });
        self.common.fanout.turn().during(PATIENCE, answer).await
    }

    fn may_await_prolog(&self, ending: &Ending) -> bool {
        self.script.errand == Errand::Answer && ending.words.contains(LAUNCH_TIMED_OUT)
    }
}

fn refuses_gres(answer: &Option<Answer>) -> bool {
    matches!(answer, Some(Err(ending)) if ending.words.contains("generic resource"))
}

fn no_task(ending: &Ending, host: &HostSpec) -> Failure {
    Failure::passing(
        ending.explain("srun started no agent", host),
        "see with squeue that the job runs and holds this node",
    )
}

async fn ask(host: &HostSpec, limit: Duration, book: impl FnOnce(Seat)) -> Option<Answer> {
    let (answer, answered) = oneshot::channel();
    let node = host.name.clone();
    book(Seat { node, answer });
    timeout(limit, answered).await.ok()?.ok()
}

async fn gather(mut waiting: mpsc::UnboundedReceiver<Seat>, script: Script, gres: Gres) {
    while let Some(first) = waiting.recv().await {
        if waiting.len() < NODES_PER_STEP {
            sleep(GATHERING).await;
        }
        let others = std::iter::from_fn(|| waiting.try_recv().ok());
        let seats = std::iter::once(first).chain(others).take(NODES_PER_STEP);
        tokio::spawn(run_step(seats.collect(), script.remarked(), gres.clone()));
    }
}

fn srun(seats: &[Seat], script: &Script, gres: Gres) -> Command {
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
            seats.iter().map(|seat| &seat.node).join(",")
        ))
        .arg(format!("--nodes={}", seats.len()))
        .arg(format!("--ntasks={}", seats.len()))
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

/// Runs srun until it ends, or no host wants it any longer.
async fn run_step(seats: Vec<Seat>, script: Script, gres: Gres) {
    let spawned = Group::spawn(&mut srun(&seats, &script, gres));
    let (to_all, mut for_all) = mpsc::unbounded_channel::<String>();
    let mut step = Step {
        script,
        to_all: to_all.downgrade(),
        seats: seats
            .into_iter()
            .map(|seat| (seat, to_all.clone()))
            .collect(),
        tasks: HashMap::new(),
        sent: HashSet::new(),
        words: Tail::default(),
    };
    drop(to_all);
    match spawned {
        Ok((_srun, mut input, output, errors)) => {
            let feed = async move {
                while let Some(lines) = for_all.recv().await
                    && input.write_all(lines.as_bytes()).await.is_ok()
                {}
                drop(input);
                sleep(LAST_WORDS).await;
            };
            tokio::select! {
                () = feed => {}
                () = step.listen(output, errors) => {}
            }
        }
        Err(error) => step
            .words
            .push(format!("cannot run srun: {error}").as_bytes()),
    }
    let words = step.words.text();
    for (seat, _) in step.seats {
        let ending = Ending {
            status: None,
            words: words.clone(),
        };
        let _ = seat.answer.send(Err(ending));
    }
}

/// Leads to srun's stdin, which stays open as long as a host holds one.
type ToAll = mpsc::UnboundedSender<String>;

struct Step {
    script: Script,
    to_all: mpsc::WeakUnboundedSender<String>,
    seats: Vec<(Seat, ToAll)>,
    /// By task number.
    tasks: HashMap<String, mpsc::Sender<Heard>>,
    /// The architectures whose agent has been sent.
    sent: HashSet<String>,
    /// What srun itself has said.
    words: Tail,
}

enum Heard {
    Output(Vec<u8>),
    Words(String),
}

impl Step {
    async fn listen(&mut self, output: ChildStdout, errors: ChildStderr) {
        let mut output = BufReader::new(output).split(b'\n');
        let mut errors = BufReader::new(errors).split(b'\n');
        let (mut output_open, mut errors_open) = (true, true);
        while output_open || errors_open {
            tokio::select! {
                line = output.next_segment(), if output_open => match line {
                    Ok(Some(line)) => self.take_output(&String::from_utf8_lossy(&line)).await,
                    _ => output_open = false,
                },
                line = errors.next_segment(), if errors_open => match line {
                    Ok(Some(line)) => self.take_error(&String::from_utf8_lossy(&line)).await,
                    _ => errors_open = false,
                },
                () = sleep(PATIENCE) => {}
            }
            self.seats.retain(|(seat, _)| !seat.answer.is_closed());
        }
    }

    async fn take_output(&mut self, line: &str) {
        let Some((task, said)) = line.trim_start().split_once(": ") else {
            return;
        };
        match self.script.read(said) {
            Some(("here", node)) => return self.seat(task, node),
            Some(("send", arch)) => self.send_agent(arch),
            _ => {}
        }
        let bytes = text::unwrap(task, said.as_bytes());
        let bytes = bytes.unwrap_or_else(|| format!("{said}\n").into_bytes());
        if let Some(task) = self.tasks.get(task) {
            let _ = task.send(Heard::Output(bytes)).await;
        }
    }

    async fn take_error(&mut self, line: &str) {
        let labelled = line.trim_start().split_once(": ");
        match labelled.and_then(|(task, said)| Some((self.tasks.get(task)?, said))) {
            Some((task, said)) => drop(task.send(Heard::Words(format!("{said}\n"))).await),
            None => self.words.push(format!("{line}\n").as_bytes()),
        }
    }

    fn seat(&mut self, task: &str, node: &str) {
        if let Some(place) = self.seats.iter().position(|(seat, _)| seat.node == node) {
            let (seat, to_all) = self.seats.swap_remove(place);
            let (tell, heard) = mpsc::channel(64);
            self.tasks.insert(task.to_owned(), tell);
            let mouth = Mouth(task.to_owned(), to_all);
            let line = Line::relayed(|relay| carry(relay, mouth, heard));
            let _ = seat.answer.send(Ok((line, self.script.clone())));
        }
    }

    /// Once is enough: a task that asks later finds it waiting in its stdin.
    fn send_agent(&mut self, arch: &str) {
        if let (Some(agent), Some(to_all)) = (self.script.agent(arch), self.to_all.upgrade())
            && self.sent.insert(arch.to_owned())
        {
            let _ = to_all.send(text::wrap(arch, &agent.bytes) + &text::end(arch));
        }
    }
}

/// Speaks to one task, and ends that task's input when dropped.
struct Mouth(String, ToAll);

impl Drop for Mouth {
    fn drop(&mut self) {
        let _ = self.1.send(text::end(&self.0));
    }
}

async fn carry(relay: Relay, mouth: Mouth, mut heard: mpsc::Receiver<Heard>) -> Ending {
    let Relay {
        mut input,
        mut output,
    } = relay;
    let mut words = Tail::default();
    let speak = async move {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = input.read(&mut buffer).await {
            let _ = mouth.1.send(text::wrap(&mouth.0, &buffer[..count]));
        }
        drop(mouth);
        // srun doesn't tell when one task ends.
        sleep(LAST_WORDS / 2).await;
    };
    let listen = async {
        while let Some(heard) = heard.recv().await {
            match heard {
                Heard::Output(bytes) => drop(output.write_all(&bytes).await),
                Heard::Words(said) => words.push(said.as_bytes()),
            }
        }
    };
    tokio::select! {
        () = speak => {}
        () = listen => {}
    }
    Ending {
        status: None,
        words: words.text(),
    }
}
