//! Runs `--power-command`, and reads its lines: `HOST WATTS`, and optionally the reading's age in seconds.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::{FailuresLeft, PollContext, PowerUpdate};
use crate::hostlist::{is_same_host, short_name};
use crate::input::quoted;
use crate::model::power::NodeReading;
use crate::model::{HostId, Note, Sentence, Topic, sentence};
use crate::units::{Bytes, Watts};
use crate::wire::power::{Draw, PowerSource};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT: Bytes = Bytes(8_000_000);
/// An older reading says nothing of the present.
const MAX_AGE: Duration = Duration::from_mins(10);

pub(super) async fn poll(line: String, hosts: Vec<String>, context: PollContext) {
    let mut has_warned = false;
    let mut failures_left = vec![FailuresLeft::default(); hosts.len()];
    let polling = async {
        loop {
            let output = run(&line, TIMEOUT).await;
            let (readings, garbled) = parse(&output, &hosts);
            for (host, reading) in HostId::all(hosts.len()).zip(readings) {
                if !failures_left[host.index()].tolerates(reading.draw.known().is_some()) {
                    context.report(host, reading);
                }
            }
            if let Some(garbled) = garbled.filter(|_| !has_warned) {
                has_warned = true;
                let text = sentence![
                    "--power-command printed a line that is not `HOST WATTS`, and such lines are skipped: ",
                    Sentence::private(quoted(garbled))
                ];
                context.send(PowerUpdate::Note(Note::new(Topic::Run, text)));
            }
            sleep(context.period).await;
        }
    };
    context.until_stopped(polling).await;
}

struct CommandOutput {
    /// Whole lines only, if the command failed.
    text: String,
    /// What went wrong, to follow the command's name.
    failure: Option<String>,
}

/// Ends the command and all its children when dropped.
struct ProcessGroup(Pid);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // It fails if they have all ended.
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

async fn run(line: &str, limit: Duration) -> CommandOutput {
    let mut printed = Vec::new();
    let failure = match timeout(limit, capture(line, &mut printed)).await {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(format!("failed: {error}")),
        Err(_) => Some(format!("was ended after {} s", limit.as_secs())),
    };
    if failure.is_some() {
        let end = printed.iter().rposition(|&byte| byte == b'\n');
        printed.truncate(end.unwrap_or(0));
    }
    let text = encoding_rs::UTF_8.decode(&printed).0.into_owned();
    CommandOutput { text, failure }
}

async fn capture(line: &str, printed: &mut Vec<u8>) -> io::Result<()> {
    let mut child = Command::new("/bin/sh")
        .args(["-c", line])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let (Some(id), Some(stdout), Some(stderr)) =
        (child.id(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let _group = ProcessGroup(Pid::from_raw(id.cast_signed()));
    let (mut stdout, mut stderr) = (stdout.take(MAX_OUTPUT.0), stderr.take(MAX_OUTPUT.0));
    let mut errors = Vec::new();
    let within_limit = async {
        stdout.read_to_end(printed).await?;
        match stdout.limit() {
            0 => Err(io::Error::other(format!("it printed over {MAX_OUTPUT}"))),
            _ => Ok(()),
        }
    };
    let ((), _, status) =
        tokio::try_join!(within_limit, stderr.read_to_end(&mut errors), child.wait())?;
    if status.success() {
        return Ok(());
    }
    let errors = String::from_utf8_lossy(&errors);
    let last_error = errors.trim().lines().next_back().map(quoted);
    Err(io::Error::other(
        last_error.unwrap_or_else(|| status.to_string()),
    ))
}

/// A reading for each host, and the first garbled line.
fn parse<'a>(output: &'a CommandOutput, hosts: &[String]) -> (Vec<NodeReading>, Option<&'a str>) {
    let (mut by_short_name, mut garbled) = (HashMap::<_, Vec<_>>::new(), None);
    let lines = output.text.lines().map(str::trim);
    for text in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match PowerLine::parse(text) {
            Some(line) => by_short_name
                .entry(short_name(line.host))
                .or_default()
                .push(line),
            None => garbled = garbled.or(Some(text)),
        }
    }
    let reading = |host: &String| {
        let lines = by_short_name.get(&short_name(host)).into_iter().flatten();
        let why = match lines
            .filter(|line| is_same_host(line.host, host))
            .at_most_one()
        {
            Ok(Some(line)) if line.age > MAX_AGE => "gave a reading that is over 10 minutes old",
            Ok(Some(line)) if Draw::is_plausible(line.watts) => {
                let reading = NodeReading::new(PowerSource::Command, Ok(Watts(line.watts)));
                return NodeReading {
                    age: line.age,
                    ..reading
                };
            }
            Ok(Some(_)) => "gave 0 W, or another figure that no host draws",
            Ok(None) => output
                .failure
                .as_deref()
                .unwrap_or("printed no line for the host"),
            Err(_) => "printed several lines for the host",
        };
        NodeReading::new(PowerSource::Command, Err(format!("--power-command {why}")))
    };
    (hosts.iter().map(reading).collect(), garbled)
}

struct PowerLine<'a> {
    host: &'a str,
    watts: f64,
    age: Duration,
}

impl<'a> PowerLine<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (host, watts, age) = match text.split_whitespace().collect_vec()[..] {
            [host, watts] => (host, watts, "0"),
            [host, watts, age] => (host, watts, age),
            _ => return None,
        };
        Some(Self {
            host,
            watts: watts.parse().ok()?,
            age: Duration::try_from_secs_f64(age.parse().ok()?).ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn figures(line: &str, hosts: &[&str]) -> (Vec<String>, Option<String>) {
        let output = run(line, Duration::from_secs(1)).await;
        let hosts = hosts.iter().map(ToString::to_string).collect_vec();
        let (readings, garbled) = parse(&output, &hosts);
        let figure = |reading: NodeReading| match reading.draw.known() {
            Some((watts, _)) => format!("{watts} {:?}", reading.age),
            None => reading
                .why_unknown()
                .unwrap()
                .replace("--power-command ", ""),
        };
        (
            readings.into_iter().map(figure).collect(),
            garbled.map(str::to_owned),
        )
    }

    #[tokio::test]
    async fn each_line_counts_by_itself() {
        let line = r"printf 'a.example 300.2\r\nb 1 W\n\nb\t410 12\nc 0\nd 1\nd 2\ne NaN\nf 9 601\n10.0.0.2 7'";
        let (figures, garbled) =
            figures(line, &["a", "b.example", "c", "d", "e", "f", "10.0.0.1"]).await;
        let impossible = "gave 0 W, or another figure that no host draws";
        let expected = [
            "300 W 0ns",
            "410 W 12s",
            impossible,
            "printed several lines for the host",
            impossible,
            "gave a reading that is over 10 minutes old",
            "printed no line for the host",
        ];
        assert_eq!(figures, expected);
        assert_eq!(garbled.as_deref(), Some("b 1 W"));
    }

    #[tokio::test]
    async fn a_command_that_fails_or_floods_gives_the_reason_and_its_whole_lines() {
        for (end, reason) in [
            (
                "printf 'b 3'; echo no route >&2; exit 7",
                "failed: `no route`",
            ),
            ("exit 7", "failed: exit status: 7"),
            ("head -c 9000000 /dev/zero", "failed: it printed over 8 MB"),
        ] {
            let (figures, _) = figures(&format!("echo a 300; {end}"), &["a", "b"]).await;
            assert_eq!(figures[0], "300 W 0ns");
            assert_eq!(figures[1].replace(".0 ", " "), reason);
        }
    }

    #[tokio::test]
    async fn a_command_that_hangs_is_ended_with_its_children() {
        let output = run("sleep 100 & echo $!; wait", Duration::from_secs(1)).await;
        assert_eq!(output.failure.unwrap(), "was ended after 1 s");
        let command_line = format!("/proc/{}/cmdline", output.text);
        let ended = async {
            while std::fs::read(&command_line).is_ok_and(|words| !words.is_empty()) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(Duration::from_secs(10), ended).await.unwrap();
    }
}
