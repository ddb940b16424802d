//! What a train's two ends say. Every request starts with the token, and every reply is shorter
//! than the token, so the responder can't be used to amplify traffic.

use serde::{Deserialize, Serialize};

/// Room for any request but its padding, and for any reply.
pub const ROOM: usize = 32;

/// Tells a train's packets from those of other trains to the same responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainId(pub [u8; 4]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub train: TrainId,
    pub ask: Ask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ask {
    /// Start counting. Answered like `Tally`.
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
    /// Padded to the size under test, and not answered: the next tally tells whether it came.
    Sized,
    /// Each request has a round of its own, so an answer tells which ones were lost.
    Tally {
        round: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub train: TrainId,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Pong {
        sequence: u16,
        /// Nanoseconds from the ping's arrival to this reply; `None` if it is not to be timed.
        turnaround: Option<u32>,
    },
    Tally {
        round: u16,
        /// `None` if the responder has forgotten the train.
        tally: Option<Tally>,
    },
}

/// What has reached the responder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub pings: u16,
    /// The largest IP packet.
    pub largest: u16,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Token;

    #[test]
    fn the_longest_replies_are_shorter_than_the_token_and_the_longest_request_has_room() {
        let train = TrainId([u8::MAX; 4]);
        let most = u16::MAX;
        let pong = Answer::Pong {
            sequence: most,
            turnaround: Some(u32::MAX),
        };
        let tally = Some(Tally {
            pings: most,
            largest: most,
        });
        for answer in [pong, Answer::Tally { round: most, tally }] {
            let reply = postcard::to_stdvec(&Reply { train, answer }).unwrap();
            assert!(reply.len() < size_of::<Token>());
        }
        let request = Request {
            train,
            ask: Ask::Ping { sequence: most },
        };
        assert!(postcard::to_slice(&(Token([0; 16]), request), &mut [0; ROOM]).is_ok());
    }
}
