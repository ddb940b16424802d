//! Mean delays of an M/D/1 queue, with and without priority.

/// A link's load, and how long each piece of its work takes to send.
pub struct QueueModel {
    /// ρ, marked traffic included.
    pub load: f64,
    /// ρ₁
    pub marked_load: f64,
    pub burst_us: f64,
    pub packet_us: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct MeanWaits {
    /// First come, first served.
    pub fifo: f64,
    pub marked: f64,
    pub unmarked: f64,
}

impl QueueModel {
    /// In microseconds. A saturated queue has no mean.
    pub fn waits(&self) -> Option<MeanWaits> {
        // W₀ = λ·E[S²]/2, which is ρ·S/2 where all pieces are alike.
        let residual = |service: f64| self.load * service / 2.0;
        let (free, unmarked_share) = (1.0 - self.load, 1.0 - self.marked_load);
        (free > 0.0).then(|| MeanWaits {
            fifo: residual(self.burst_us) / free,
            // A marked packet waits only for the packet on the wire, not for the rest of its burst.
            marked: residual(self.packet_us) / unmarked_share,
            unmarked: residual(self.burst_us) / (unmarked_share * free),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_follow_pollaczek_khinchine_and_cobham() {
        let mut queue = QueueModel {
            load: 0.75,
            marked_load: 0.25,
            burst_us: 1000.0,
            packet_us: 10.0,
        };
        let expected = MeanWaits {
            fifo: 1500.0,
            marked: 5.0,
            unmarked: 2000.0,
        };
        assert_eq!(queue.waits(), Some(expected));
        queue.load = 1.0;
        assert_eq!(queue.waits(), None);
    }
}
