//! Samples the host's power sensors, CPU load and C-state settings.

mod amdgpu;
mod cpu_load;
mod cray;
mod cstates;
mod energy;
mod hwmon;
mod ipmi;
mod nvidia;
mod pci_gpus;
mod polling;
mod rapl;
mod reading;
#[cfg(test)]
mod tests;
mod total;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

pub(super) use self::cpu_load::CpuTimes;
use self::cstates::CStateReader;
use self::polling::{BackgroundJob, PolledSensor};
use self::reading::{Sensor, SensorOptions};
use super::AgentContext;
use crate::units::Share;
use crate::wire::Message;
use crate::wire::power::{IdleEvidence, PowerSample, Process};

const PERIOD: Duration = Duration::from_secs(1);
/// The first two samples with a figure come sooner, since bandwidth probes wait for them.
const FIRST_PERIODS: [Duration; 2] = [Duration::from_millis(500); 2];
/// A reading that takes longer goes into the next sample.
const READ_WAIT: Duration = Duration::from_millis(200);
/// On a large host, C-states and processes take thousands of files to read.
const EVIDENCE_PERIOD: Duration = Duration::from_secs(30);

/// Sends samples to the head until dropped.
pub struct PowerSampler {
    _running: Sender<Infallible>,
}

impl PowerSampler {
    pub fn start(context: &Arc<AgentContext>) -> io::Result<Self> {
        let context = Arc::clone(context);
        let (running, stopped) = mpsc::channel();
        thread::Builder::new()
            .name("power".to_owned())
            .spawn(move || {
                if let Err(error) = report(&context, &stopped) {
                    let reason = format!("the sensors can't be read: {error}");
                    context
                        .to_head
                        .send(&Message::Power(Box::new(total::unknown(reason))));
                }
            })?;
        Ok(Self { _running: running })
    }
}

fn report(context: &AgentContext, stopped: &Receiver<Infallible>) -> io::Result<()> {
    let root = Path::new("/");
    let options = SensorOptions {
        sudo: context.hello.sudo,
        poll_briefly: context.hello.poll_briefly,
        short_run: context.hello.short_run,
    };
    let mut host = HostSensors::new(root, sensors(root, options))?;
    let mut periods = FIRST_PERIODS.into_iter();
    let mut previous = None;
    loop {
        let now = Instant::now();
        let start = previous.replace(now).unwrap_or(now);
        let mut sample = host.sample(now);
        sample.span = now - start;
        let covered_from = start.checked_sub(sample.lag).unwrap_or(start);
        sample.probing = context.own_load.loaded_since(covered_from);
        context.to_head.send(&Message::Power(Box::new(sample)));

        let wait = periods
            .next()
            .unwrap_or(PERIOD)
            .saturating_sub(now.elapsed());
        if stopped.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
            return Ok(());
        }
    }
}

/// Every sensor that the host has. Of two with the same scope, the better comes first.
fn sensors(root: &Path, options: SensorOptions) -> Vec<Box<dyn Sensor>> {
    fn boxed(sensor: impl Sensor + 'static) -> Box<dyn Sensor> {
        Box::new(sensor)
    }
    let chips = hwmon::chips(root);
    let mut found = Vec::new();
    found.extend(cray::find(root).map(boxed));
    found.extend(rapl::find(root, options).map(boxed));
    found.extend(hwmon::amd_energy(&chips, options).map(boxed));
    found.extend(hwmon::gauges(&chips).into_iter().map(boxed));
    found.extend(ipmi::find(root, options).map(boxed));
    found.extend(nvidia::find(root, options).map(boxed));
    found.extend(amdgpu::find(&chips).map(boxed));
    found
}

struct HostSensors {
    root: PathBuf,
    sensors: Vec<PolledSensor>,
    cpu_times: Option<CpuTimes>,
    cpu_busy: Option<Share>,
    cstates: BackgroundJob<IdleEvidence>,
    spinner: BackgroundJob<Option<Process>>,
}

impl HostSensors {
    fn new(root: &Path, sensors: Vec<Box<dyn Sensor>>) -> io::Result<Self> {
        let mut reader = CStateReader::new(root);
        let proc = root.join("proc");
        Ok(Self {
            root: root.to_owned(),
            sensors: sensors
                .into_iter()
                .map(PolledSensor::start)
                .collect::<io::Result<_>>()?,
            cpu_times: None,
            cpu_busy: None,
            cstates: BackgroundJob::start("cstates", move || reader.evidence())?,
            spinner: BackgroundJob::start("processes", move || cpu_load::spinner(&proc))?,
        })
    }

    fn sample(&mut self, now: Instant) -> PowerSample {
        // First, since nvidia-smi may itself count as a user of the GPUs while it runs.
        let on_bus = pci_gpus::gpus(&self.root);
        self.sensors
            .iter_mut()
            .for_each(|sensor| sensor.request(now));
        self.cstates.request(EVIDENCE_PERIOD, now);
        let may_spin = self.read_cpus();
        self.sensors
            .iter_mut()
            .for_each(|sensor| sensor.wait(now, now + READ_WAIT));
        let readings: Vec<_> = self
            .sensors
            .iter()
            .map(|sensor| sensor.current(now))
            .collect();
        let mut sample = total::of(&readings);
        let has_nvidia_smi = readings.iter().any(|(info, _)| info.name == nvidia::NAME);
        pci_gpus::merge(&mut sample.gpus, on_bus, has_nvidia_smi);
        sample.gpus_stale = self.sensors.iter().any(|sensor| sensor.has_stale_gpus(now));
        sample.cpu_busy = self.cpu_busy;
        sample.cpus = self.cpu_times.map_or(0, |times| times.cpus);

        let evidence = self.cstates.every(EVIDENCE_PERIOD, now);
        sample.evidence_pending = evidence.is_none();
        sample.evidence = evidence.unwrap_or_default();
        if may_spin {
            sample.evidence.spinner = self.spinner.every(EVIDENCE_PERIOD, now).flatten();
        }
        sample
    }

    /// Updates the CPU load, and returns whether it looks like that of a stray process.
    fn read_cpus(&mut self) -> bool {
        let Some(times) = CpuTimes::read(&self.root) else {
            return false;
        };
        let before = self.cpu_times.replace(times);
        self.cpu_busy = before
            .and_then(|before| times.busy_since(before))
            .or(self.cpu_busy);
        self.cpu_busy
            .is_some_and(|busy| times.suggest_spinner(busy))
    }
}
