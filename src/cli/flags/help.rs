//! The prose of `--help` and of the man page.

pub const ABOUT: &str = "\
Live latency, bandwidth and power maps of a cluster, over SSH, with nothing installed on the hosts.

fabtop logs in to every host, starts a small agent there, probes the interconnect between pairs, and \
names slow links and idle hosts that waste power. With no command it shows the live screen.

A rail is one port of each host, all on the same network. Hosts with eight fabric NICs have eight rails, \
and each rail gets its own map.";

pub const EXAMPLES: &str = "\
Examples:
  fabtop                                 try it on four agents on this machine
  fabtop -w 'node[01-16]'                watch a cluster
  fabtop --hostfile hosts.yaml -g r2     watch one rack
  fabtop check -w 'node[01-16]'          measure once, and print a verdict
  fabtop demo                            see faults on a simulated cluster";

pub const EXIT_CODES: [(&str, &str); 4] = [
    (
        "0",
        "everything requested was tested and is healthy, or the live screen was quit",
    ),
    (
        "1",
        "at least one finding; an unreachable host counts as one",
    ),
    ("2", "bad usage or input, or no host was reached"),
    (
        "3",
        "no findings, but no verdict: the run was interrupted, or left something untested",
    ),
];

pub const ENVIRONMENT: [(&str, &str); 3] = [
    ("WCOLL", "a file of hosts, used when the flags name none"),
    (
        "SLURM_JOB_NODELIST",
        "the allocation's hosts, used when WCOLL is not set either",
    ),
    ("NO_COLOR", "if set, maps use shading instead of colours"),
];

pub const FILES: [(&str, &str); 1] = [(
    "hosts.yaml",
    "Given with --hostfile. Its keys are the long flags with _ for -, and a flag overrides the file. \
     An entry under `hosts` is an expression, or has `names` with any of `rack`, `user`, `port`, \
     `address`, `bmc` and `expect_bandwidth`. An entry under `ignore` has `kind`, `hosts` or both, and \
     turns a known fault into a note. An entry under `switches` is a switch's name, with its \
     addresses or prefixes.",
)];

pub fn epilogue() -> String {
    let mut text = EXAMPLES.to_owned();
    for (title, rows) in [
        ("Exit codes", &EXIT_CODES[..]),
        ("Environment", &ENVIRONMENT),
    ] {
        let width = rows.iter().map(|(term, _)| term.len()).max().unwrap_or(0);
        text += &format!("\n\n{title}:");
        text.extend(
            rows.iter()
                .map(|(term, meaning)| format!("\n  {term:width$}  {meaning}")),
        );
    }
    text
}

pub const CHECK: &str = "\
Examples:
  fabtop check -w 'node[01-16]' --expect-bandwidth 100G
  fabtop check --hostfile hosts.yaml --json > good.json
  fabtop check --hostfile hosts.yaml --baseline good.json
  fabtop check --hostfile hosts.yaml --duration 12h --html burn-in.html
  fabtop check --hostfile hosts.yaml --load 10m --expect-oversubscription 1 --html accept.html
  fabtop check --job 4711 --culprits
  salloc -N6 --exclusive fabtop check -R slurm";

pub const TOPOLOGY: &str = "\
Examples:
  fabtop topology --topology ibnetdiscover.txt
  fabtop topology -w 'node[01-16]' --scan-fabric --plan cabling.dot
  fabtop topology --hostfile hosts.yaml --dot | dot -Tsvg > fabric.svg
  fabtop topology --hostfile hosts.yaml --slurm > topology.conf";

pub const DIFF: &str = "\
Examples:
  fabtop diff last-week.json today.json
  fabtop diff before.jsonl after.jsonl --json";

pub const DEMO: &str = "\
Examples:
  fabtop demo
  fabtop demo --size 4096 --seed 7";

pub const REPLAY: &str = "\
Examples:
  fabtop replay night.jsonl --loop --kiosk
  fabtop replay night.jsonl --html night.html";

pub const SERVE: &str = "\
Examples:
  fabtop serve --hostfile hosts.yaml
  fabtop serve --hostfile hosts.yaml --listen :9477 --budget 0.5";

pub const STUDY: &str = "\
Examples:
  fabtop study energy -w 'node[01-02]'
  fabtop study jitter -w 'node[01-08]' --json";

pub const HOSTS: &str = "\
Examples:
  fabtop hosts -w 'r[1-2]n[01-04]' -x r1n03
  fabtop hosts --hostfile inventory.ini -g gpu --fold";

pub const CLEAN: &str = "\
Examples:
  fabtop clean -w 'node[01-16]'";

pub const COMPLETIONS: &str = "\
Examples:
  fabtop completions bash > ~/.local/share/bash-completion/completions/fabtop
  fabtop completions fish > ~/.config/fish/completions/fabtop.fish";

pub const MAN: &str = "\
Examples:
  fabtop man | man -l -
  fabtop man > /usr/local/share/man/man1/fabtop.1";
