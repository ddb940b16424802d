//! Real Slurm, with its controller at the head.

use std::process::Command;

use super::{HEAD, Lab, wait_until};

pub const SLURM_PROGRAMS: &[&str] = &["munged", "mungekey", "slurmctld", "slurmd", "salloc"];

impl Lab {
    pub fn salloc(&self, arguments: &str) -> Command {
        let mut salloc = self.user_command(HEAD, "salloc");
        salloc.env("SLURM_CONF", self.dir().join("slurm.conf"));
        salloc.args(arguments.split(' '));
        salloc
    }

    /// `settings` are further lines of slurm.conf, and `resources` are those of each node.
    pub fn start_slurm(&self, settings: &str, resources: &str) {
        let dir = self.dir().with_file_name("slurm");
        let (dir, head, nodes) = (
            dir.display(),
            self.management(HEAD).address(),
            self.host_list(),
        );
        self.file("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
        let conf = self.file(
            "slurm.conf",
            format!(
                "ClusterName=lab\nSlurmctldHost={HEAD}({head})\nAuthInfo=socket={dir}/munge\n\
             StateSaveLocation={dir}/state\nSlurmdSpoolDir={dir}/spool-%n\n\
             SlurmctldPidFile={dir}/ctld.pid\nSlurmdPidFile={dir}/%n.pid\n\
             SlurmctldLogFile={dir}/ctld.log\nSlurmdLogFile={dir}/%n.log\n\
             ProctrackType=proctrack/linuxproc\nMailProg=/bin/true\n\
             {settings}\nNodeName={nodes} {resources}\nPartitionName=all Nodes=ALL Default=YES\n"
            ),
        );
        self.sh(
        HEAD,
        &format!(
            "mkdir {dir}; cd {dir}; mungekey -k {dir}/key
             munged -f --key-file=key -S {dir}/munge --pid-file=munge.pid --log-file=munge.log --seed-file=seed
             SLURM_CONF={conf} slurmctld"
        ),
    );
        for host in self.hosts() {
            self.sh(host, &format!("SLURM_CONF={conf} slurmd -N {host}"));
        }
        let idle = || self.sh(HEAD, &format!("SLURM_CONF={conf} sinfo -ht idle -o %D"));
        wait_until("all nodes are idle", 60, || {
            idle().trim() == self.hosts().len().to_string()
        });
    }
}
