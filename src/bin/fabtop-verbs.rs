//! The verbs helper, which build.rs builds for the head to carry.

fn main() -> std::process::ExitCode {
    fabtop::agent::verbs::helper::main()
}
