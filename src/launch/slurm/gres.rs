//! The GPUs and other devices that a Slurm job holds on each node, which Slurm calls GRES.
//!
//! A step sees only the devices that it asks for. It can't just inherit the job's request: `--gpus=6`
//! does not fit a step on fewer nodes, and `--exclusive` requests none.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::time::Duration;

use itertools::Itertools;
use tokio::process::Command;

use super::query_slurm;
use crate::inventory::expand;

/// Shares of a GPU, which a step can't ask for beside the GPU itself.
const GPU_SHARES: [&str; 2] = ["mps", "shard"];

/// How many devices of each name a job holds on one node.
#[derive(Clone, Debug)]
pub struct Devices(BTreeMap<String, u32>);

/// The devices of each node that has any. Empty if `scontrol` fails.
pub async fn by_node(job: &OsStr, limit: Duration) -> HashMap<String, Devices> {
    let mut scontrol = Command::new("scontrol");
    scontrol.args(["--details", "show", "job"]).arg(job);
    parse(&query_slurm(&mut scontrol, limit).await.unwrap_or_default())
}

/// Reads lines such as `Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:a100:2(IDX:0,2)`.
fn parse(details: &str) -> HashMap<String, Devices> {
    let nodes_of = |line: &str| {
        let field = |key| line.split(' ').find_map(|word| word.strip_prefix(key));
        let (nodes, devices) = (
            expand(field("Nodes=")?).ok()?,
            Devices::parse(field("GRES=")?)?,
        );
        Some((nodes.into_iter()).map(move |node| (node.spec().name.clone(), devices.clone())))
    };
    details.lines().filter_map(nodes_of).flatten().collect()
}

impl Devices {
    /// Leaves out the types, since Slurm refuses a type that the job did not name.
    fn parse(allocated: &str) -> Option<Self> {
        let mut counts = BTreeMap::<String, u32>::new();
        // Only a resource with device files has indexes.
        for (before, _) in allocated
            .split(')')
            .filter_map(|gres| gres.split_once("(IDX:"))
        {
            let gres = before.rsplit(',').next()?;
            let (name, count) = (gres.split_once(':')?.0, gres.rsplit_once(':')?.1);
            if !GPU_SHARES.contains(&name) {
                let total = counts.entry(name.to_owned()).or_default();
                *total = total.saturating_add(count.parse().ok()?);
            }
        }
        (!counts.is_empty()).then_some(Self(counts))
    }

    /// The srun option that requests these devices on each node of a step.
    pub fn on_each_node(&self) -> String {
        let mut counts = self.0.iter().map(|(name, count)| format!("{name}:{count}"));
        format!("--gres={}", counts.join(","))
    }

    /// The option that asks for the GPUs in a step of one node. Slurm 22.05 needs this form where
    /// the job holds fewer GPUs on other nodes.
    pub fn gpus_on_one_node(&self) -> Option<String> {
        self.0.get("gpu").map(|count| format!("--gpus={count}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_asks_for_the_devices_that_the_job_holds_there() {
        let details = "   NumNodes=5 NumCPUs=5\n   JOB_GRES=gpu:8\n\
            \x20    Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:a100:3(IDX:0-2)\n\
            \x20    Nodes=n3 CPU_IDs=0 Mem=1 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),nic:1(IDX:0)\n\
            \x20    Nodes=n4 CPU_IDs=0 Mem=1 GRES=disk(CNT:4),gpu:1(IDX:0),mps:100(IDX:0)\n\
            \x20    Nodes=n5 CPU_IDs=0 Mem=1 GRES=\n";
        let nodes = parse(details);
        let requests = ["n1", "n2", "n3", "n4"].map(|node| nodes[node].on_each_node());
        assert_eq!(
            requests,
            [
                "--gres=gpu:3",
                "--gres=gpu:3",
                "--gres=gpu:3,nic:1",
                "--gres=gpu:1"
            ]
        );
        assert_eq!(nodes.len(), 4);
    }
}
