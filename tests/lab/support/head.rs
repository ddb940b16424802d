//! Running fabtop at the head, as the ordinary user.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use super::hosts::generate_key;
use super::node::PATH;
use super::{HEAD, HOME, Lab, Outcome, Report, USER};

/// Longer than any run should take: a hang must fail one test, not hold the lab for ever.
const LONGEST_RUN: &str = "180s";

/// The fabtop under test: this build, unless `FABTOP_BINARY` names another, such as a released one.
pub(super) fn binary() -> PathBuf {
    env::var_os("FABTOP_BINARY").map_or(env!("CARGO_BIN_EXE_fabtop").into(), PathBuf::from)
}

impl Lab {
    pub(super) fn set_up_head(&self) {
        let ssh = self.path(HEAD, format!("{HOME}/.ssh"));
        fs::create_dir(&ssh).unwrap();
        let key = generate_key(&ssh.join("id_ed25519"));
        fs::write(self.authorized_keys(), key).unwrap();
        self.sh(HEAD, &format!("chown -R {USER}: {HOME}"));
        fs::copy(binary(), self.node(HEAD).dir.join("bin/fabtop")).unwrap();
    }

    /// `fabtop ARGS` at the head, to be run, or spawned and signalled.
    pub fn fabtop(&self, args: &[&str]) -> Command {
        let mut command = self.user_command(HEAD, "fabtop");
        command.args(args);
        command
    }

    /// The same as one line of shell, for a tmux that runs outside the lab.
    pub fn fabtop_line(&self, args: &[&str]) -> String {
        let command = self.fabtop(args);
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let words = shell_words::join(words.map(|word| word.to_str().unwrap()));
        format!("env PATH={PATH} {words}")
    }

    /// Runs `fabtop ARGS` to its end.
    pub fn run(&self, args: &[&str]) -> Outcome {
        let mut command = self.user_command(HEAD, "timeout");
        Outcome::of(
            command
                .args(["--signal=KILL", LONGEST_RUN, "fabtop"])
                .args(args),
        )
    }

    /// Runs `fabtop check --json ARGS`, on all hosts unless `args` name some.
    pub fn check(&self, args: &[&str]) -> Report {
        let hosts = self.host_list();
        let mut all = vec!["check", "--json"];
        let names_hosts = |arg: &&str| ["-w", "-g", "--hostfile", "--local"].contains(arg);
        if !args.iter().any(names_hosts) {
            all.extend(["-w", &hosts]);
        }
        all.extend(args);
        let report = Report::from(self.run(&all));
        println!("the check took {:.1?}", report.elapsed);
        report
    }

    /// Writes a file into [`Lab::dir`], and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.dir().join(name);
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Writes a hosts file that states each host's rack (`r1`, `r2`, …), and returns its path.
    pub fn hostfile_with_racks(&self) -> String {
        let entry = |rack| {
            format!(
                "  - {{names: '{}', rack: r{rack}}}\n",
                self.rack(rack).join(",")
            )
        };
        let entries: String = (1..=self.plan.racks).map(entry).collect();
        self.file("racks.yaml", format!("hosts:\n{entries}"))
    }
}
