//! Turns a trial into scripts for the agents, and collects their reports.

use std::collections::BTreeSet;
use std::time::Duration;

use super::replies::Replies;
use super::{Agents, OVERRUN_TIMEOUT, REPLY_TIMEOUT, Scheduler};
use crate::study::{Abort, Reports, Trial};
use crate::wire::script::{
    LinkClass, LinkSetup, PeerLink, Program, Rank, Script, ScriptCommand, ScriptError, ScriptId,
};

/// For background traffic to connect and fill its queues.
const BACKGROUND_RAMP_UP: Duration = Duration::from_millis(200);
/// A host's peers may notice its end before the head does.
const DISCONNECT_DELAY: Duration = Duration::from_secs(1);

impl<A: Agents> Scheduler<'_, A> {
    pub(super) async fn run_trial(&mut self, trial: &Trial) -> Result<Reports, Abort> {
        self.check_time_for(trial.span())?;
        self.trials_run += 1;
        self.replies.reports.clear();
        let deadline = trial.span() + OVERRUN_TIMEOUT;

        let mut scripts = Vec::new();
        for (host, program) in &trial.background {
            scripts.push(self.start(*host, program, deadline + REPLY_TIMEOUT)?);
        }
        if !scripts.is_empty() {
            self.wait(BACKGROUND_RAMP_UP, |_| false).await?;
        }
        for (host, program) in &trial.parts {
            scripts.push(self.start(*host, program, deadline)?);
        }
        let (background, parts) = scripts.split_at(trial.background.len());
        let finished = |replies: &Replies| replies.has_all(parts) || replies.fault().is_some();
        self.require(deadline + REPLY_TIMEOUT, finished).await?;
        self.check_faults(&scripts).await?;

        // The first end of a stream to stop resets the other, so faults mean nothing from here on.
        for (id, host) in background {
            self.send(*host, ScriptCommand::Stop(*id));
        }
        self.require(REPLY_TIMEOUT, |replies| replies.has_all(background))
            .await?;
        let report =
            |(id, host): &(ScriptId, Rank)| Some((*host, self.replies.reports.remove(id)?.ok()?));
        Ok(Reports(parts.iter().filter_map(report).collect()))
    }

    fn start(
        &mut self,
        host: Rank,
        program: &Program,
        deadline: Duration,
    ) -> Result<(ScriptId, Rank), Abort> {
        let tree = program
            .tree
            .parent
            .iter()
            .chain(&program.tree.children)
            .copied();
        let transfers = program
            .transfers()
            .into_iter()
            .map(|transfer| transfer.link());
        let links: BTreeSet<_> = transfers.chain(tree).collect();
        let link_setups = links.into_iter().map(|link| self.setup(host, link));
        let script = Script {
            program: program.clone(),
            link_setups: link_setups.collect::<Result<_, _>>()?,
            deadline,
        };
        self.scripts_sent += 1;
        let id = ScriptId(self.scripts_sent);
        self.send(host, ScriptCommand::Run(id, Box::new(script)));
        Ok((id, host))
    }

    /// Both ends work out the same tag, and the lower rank dials.
    fn setup(&self, host: Rank, link: PeerLink) -> Result<LinkSetup, Abort> {
        let (low, high) = (host.min(link.peer), host.max(link.peer));
        let route = self
            .participants
            .route(self.agents.cluster(), low, high)
            .ok_or_else(|| {
                let (low, high) = (&self.names[low], &self.names[high]);
                Abort::Failed(format!("{low} and {high} are not connected on this rail"))
            })?;
        let class = match link.class {
            LinkClass::Plain => 0,
            LinkClass::Marked(tos) => 1 + u64::from(tos),
            // Named anew in each trial, since it is never used twice.
            LinkClass::Background(number) => u64::from(self.trials_run) << 16 | u64::from(number),
        };
        Ok(LinkSetup {
            link,
            tag: class << 20 | (low as u64) << 10 | high as u64,
            connect: (host == low).then_some(route),
        })
    }

    /// Ends the study if one of the scripts has failed.
    async fn check_faults(&mut self, scripts: &[(ScriptId, Rank)]) -> Result<(), Abort> {
        let Some((failed, ScriptError { peer, reason })) = self.replies.fault() else {
            return Ok(());
        };
        let host = scripts
            .iter()
            .find(|(id, _)| *id == failed)
            .map(|(_, host)| *host);
        let names = [host, *peer]
            .into_iter()
            .flatten()
            .filter_map(|host| self.names.get(host));
        let abort = Abort::Failed(match names.collect::<Vec<_>>()[..] {
            [host, peer] => format!("the link between {host} and {peer} failed: {reason}"),
            [host] => format!("{host} failed: {reason}"),
            _ => reason.clone(),
        });
        match self.wait(DISCONNECT_DELAY, |_| false).await {
            Ok(_) | Err(Abort::OutOfTime) => Err(abort),
            Err(cause) => Err(cause),
        }
    }
}
