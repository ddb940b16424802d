//! Runs the tools that know how the host is cabled, and passes on what they print.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::AgentContext;
use super::subprocess::{self, Limits};
use crate::wire::Message;
use crate::wire::tool::{IbPort, MAX_TOOL_OUTPUT, SCAN_TIMEOUT, Tool, ToolOutput};

const LLDP_TIMEOUT: Duration = Duration::from_secs(2);
const LLDPD_SOCKETS: [&str; 2] = ["/run/lldpd.socket", "/run/lldpd/lldpd.socket"];
/// Small enough that the agent's other messages are not held up behind one.
const PART_BYTES: usize = 64 * 1024;

/// Answers in the background, since a large subnet takes many seconds.
pub fn start(context: &Arc<AgentContext>, tool: Tool) -> io::Result<()> {
    let context = Arc::clone(context);
    let thread = thread::Builder::new().name("tool".to_owned());
    thread.spawn(move || answer(&context, &tool)).map(drop)
}

fn answer(context: &AgentContext, tool: &Tool) {
    let send = |output| context.to_head.send(&Message::Tool(tool.clone(), output));
    let output = match run(tool) {
        Ok(output) => output,
        Err(error) => return send(ToolOutput::Failed(error.to_string())),
    };
    let mut rest = output.as_str();
    while !rest.is_empty() {
        let (part, later) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
        context.to_head.wait_for_backlog_under(4 * PART_BYTES);
        send(ToolOutput::Part(part.to_owned()));
        rest = later;
    }
    send(ToolOutput::End);
}

fn run(tool: &Tool) -> io::Result<String> {
    match tool {
        Tool::Lldpctl => lldpctl(),
        Tool::Ibnetdiscover(port) => scan(tool, port.as_ref(), &[]),
        // The site's thresholds would hide a counter that rises below them.
        Tool::Ibqueryerrors(port) => scan(
            tool,
            port.as_ref(),
            &["--skip-sl", "--switch", "--threshold-file", "/dev/null"],
        ),
    }
}

/// Prints nothing where no lldpd runs.
fn lldpctl() -> io::Result<String> {
    let output = as_user(&Tool::Lldpctl, &["-f", "json0"], LLDP_TIMEOUT.into());
    match output {
        Ok(json) if json.contains("\"lldp\"") => Ok(json),
        _ if !LLDPD_SOCKETS
            .iter()
            .any(|socket| Path::new(socket).exists()) =>
        {
            Ok(String::new())
        }
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err(error),
        _ => Err(io::Error::other(
            "this user may not ask lldpd: add it to the group `adm` (Debian, Ubuntu) or `lldpd` (RHEL)",
        )),
    }
}

/// Through sudo, if the user may not open the umad device.
fn scan(tool: &Tool, port: Option<&IbPort>, options: &[&str]) -> io::Result<String> {
    let number = port.map(|port| port.port.to_string());
    let choice = port.zip(number.as_deref());
    let choice = choice
        .into_iter()
        .flat_map(|(port, number)| ["-C", &port.device, "-P", number]);
    let arguments = Vec::from_iter(choice.chain(options.iter().copied()));
    let limits = Limits {
        time: SCAN_TIMEOUT,
        time_as_root: SCAN_TIMEOUT,
        output_bytes: MAX_TOOL_OUTPUT,
    };
    match as_user(tool, &arguments, limits)? {
        output if output.contains("can't open UMAD port") => {
            subprocess::as_root(tool.program(), arguments, limits)
        }
        output => Ok(output),
    }
}

fn as_user(tool: &Tool, arguments: &[&str], limits: Limits) -> io::Result<String> {
    let not_installed = || io::Error::other("it is not installed");
    let mut command = Command::new(subprocess::find(tool.program()).ok_or_else(not_installed)?);
    command.args(arguments);
    subprocess::output(command, limits)
}
