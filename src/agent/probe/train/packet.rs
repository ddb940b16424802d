//! A train's UDP packets. Every request starts with the token, and every reply is shorter than the
//! token, so the responder can't be used to amplify traffic.

use serde::{Deserialize, Serialize};

/// Room for any request but its padding, and for any reply.
pub const MAX_HEADER: usize = 32;

/// Distinguishes a train's packets from those of other trains to the same responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainId(pub [u8; 4]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainRequest {
    pub train: TrainId,
    pub kind: RequestKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RequestKind {
    /// Start counting. Answered like `Counts`.
    Open {
        round: u16,
    },
    Ping {
        sequence: u16,
    },
    /// Padded to the full size. Counted and answered like `Ping`, but not timed.
    LongPing {
        sequence: u16,
    },
    /// Padded to the size under test, and not answered: the next counts show whether it arrived.
    MtuProbe,
    /// Each request has a round of its own, so a reply shows which requests were lost.
    Counts {
        round: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainReply {
    pub train: TrainId,
    pub kind: ReplyKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplyKind {
    Pong {
        sequence: u16,
        /// Nanoseconds from the ping's arrival to this reply; `None` if it is not to be timed.
        turnaround: Option<u32>,
    },
    Counts {
        round: u16,
        /// `None` if the responder has forgotten the train.
        counts: Option<ArrivalCounts>,
    },
}

/// What has reached the responder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrivalCounts {
    pub pings: u16,
    /// The largest IP packet.
    pub largest: u16,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Token;

    #[test]
    fn replies_are_shorter_than_the_token_and_requests_fit_the_header() {
        let train = TrainId([u8::MAX; 4]);
        let most = u16::MAX;
        let pong = ReplyKind::Pong {
            sequence: most,
            turnaround: Some(u32::MAX),
        };
        let counts = Some(ArrivalCounts {
            pings: most,
            largest: most,
        });
        for kind in [
            pong,
            ReplyKind::Counts {
                round: most,
                counts,
            },
        ] {
            let reply = postcard::to_stdvec(&TrainReply { train, kind }).unwrap();
            assert!(reply.len() < size_of::<Token>());
        }
        let request = TrainRequest {
            train,
            kind: RequestKind::Ping { sequence: most },
        };
        assert!(postcard::to_slice(&(Token([0; 16]), request), &mut [0; MAX_HEADER]).is_ok());
    }
}
