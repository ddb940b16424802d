//! One source, two programs: the head, and without the `head` feature the agent that it carries.

#[cfg(not(feature = "head"))]
use fabtop::agent::main as run;
#[cfg(feature = "head")]
use fabtop::cli::main as run;

fn main() -> std::process::ExitCode {
    run()
}
