//! The steps of a linear scatter and gather. A scatter to one or two peers is what the model is
//! fitted on.

use std::time::Duration;

use crate::study::Trial;
use crate::study::trial::{EMPTY, plain};
use crate::units::Bytes;
use crate::wire::script::{Rank, Step};

/// As in MPI libraries, a longer message is sent only once the root is ready for it.
const EAGER_LIMIT: Bytes = Bytes(64 << 10);
/// Short operations are repeated, so that their median is free of scheduling delays.
const SPAN: Duration = Duration::from_millis(20);
const BATCH: Bytes = Bytes(128 << 10);
const MAX_REPEATS: u64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Scatter,
    Gather,
}

impl Operation {
    /// The root serves its peers in order, and marks each whole operation in its first series.
    pub fn trial(self, root: Rank, peers: &[Rank], size: Bytes) -> Trial {
        let (out, back) = match self {
            Self::Scatter => (size, EMPTY),
            Self::Gather => (EMPTY, size),
        };
        let send = |peer: &Rank| [Step::Send(plain(*peer), out), Step::Flush(plain(*peer))];
        let receive = |peer: &Rank| Step::Receive(plain(*peer), back);

        let mut root_steps = vec![Step::Start];
        let at_once = if back > EAGER_LIMIT { 1 } else { peers.len() };
        for group in peers.chunks(at_once) {
            root_steps.extend(group.iter().flat_map(send));
            root_steps.extend(group.iter().map(receive));
        }
        root_steps.push(Step::Mark(0));

        let peer_steps = vec![
            Step::Receive(plain(root), out),
            Step::Send(plain(root), back),
        ];

        let times = (BATCH.0 / size.0.max(1)).clamp(1, MAX_REPEATS) as u32;
        let round = |steps| vec![Step::Repeat(times, steps), Step::Barrier];
        let others = peers.iter().map(|peer| (*peer, round(peer_steps.clone())));
        Trial::new(SPAN, [(root, round(root_steps))].into_iter().chain(others))
    }
}
