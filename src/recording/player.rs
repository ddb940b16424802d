//! The cluster at any moment of a recording, which stays on disk.

use std::path::{Path, PathBuf};

use color_eyre::Result;
use color_eyre::eyre::WrapErr;

use super::reader::{FilePosition, Next, Reader};
use super::{RecordedChange, format_1};
use crate::model::{Cell, Change, Cluster, Pair, RailId, RunStage, validate};
use crate::units::Moment;

/// Checkpoints lie this many bytes apart at least, which replay in a blink.
const CHECKPOINT_SPACING: u64 = 1 << 20;
/// When they outgrow this, every other one goes.
const CHECKPOINT_MEMORY: usize = 256 << 20;
const MAX_CHECKPOINTS: u64 = 256;
/// About what a host's histogram, ports and history take.
const HOST_MEMORY: usize = 32 << 10;

pub struct Player {
    path: PathBuf,
    reader: Reader,
    state: Checkpoint,
    /// Read, and not yet due.
    upcoming: Option<RecordedChange>,
    /// Earlier states to seek from, in order. The first is the start.
    checkpoints: Vec<Checkpoint>,
    inspected: Option<(RailId, Pair)>,
    now: Moment,
    length: Moment,
    truncated: bool,
    /// `Finished` or `CutShort`.
    last_stage: RunStage,
}

/// The cluster after the lines up to `place`.
#[derive(Clone)]
struct Checkpoint {
    cluster: Cluster,
    place: FilePosition,
    /// The time of the last of those lines.
    changed: Moment,
    format: u32,
}

impl Player {
    /// Reads the whole file once, so that any damage is told now. Starts at the beginning.
    pub fn open(path: &Path) -> Result<Self> {
        Self::scan(path).wrap_err_with(|| cannot_play(path))
    }

    pub fn cluster(&self) -> &Cluster {
        &self.state.cluster
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    /// The time of the last change.
    pub fn length(&self) -> Moment {
        self.length
    }

    /// The file ends in mid-line, and plays up to there.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// Goes forward or back to `moment`, or to the end if that comes first.
    pub fn seek(&mut self, moment: Moment) -> Result<()> {
        self.now = moment.min(self.length);
        let played = self.jump().and_then(|()| self.play());
        played.wrap_err_with(|| cannot_play(&self.path))
    }

    /// Keeps the history of this pair from now on, and again after each jump.
    pub fn inspect(&mut self, target: Option<(RailId, Pair)>) {
        self.inspected = target;
        let rails = self.state.cluster.rails().len();
        let laid = target.filter(|(rail, _)| rail.index() < rails);
        self.state.cluster.inspect(laid);
    }

    fn scan(path: &Path) -> Result<Self> {
        let (mut reader, header) = Reader::open(path)?;
        let mut state = Checkpoint {
            format: header.fabtop_recording,
            cluster: header
                .into_cluster()
                .map_err(|cause| reader.damaged(cause))?,
            place: reader.place(),
            changed: Moment::START,
        };
        let mut checkpoints = vec![state.clone()];
        let mut spacing = CHECKPOINT_SPACING.max(reader.size() / MAX_CHECKPOINTS);
        let mut next_checkpoint = state.place.bytes + spacing;
        let truncated = loop {
            match reader.next()? {
                Next::RecordedChange(entry) => state.apply(&entry, &reader)?,
                Next::End => break false,
                Next::Truncated => break true,
            }
            if state.place.bytes >= next_checkpoint {
                checkpoints.push(state.clone());
                if checkpoints.len() * state.memory() > CHECKPOINT_MEMORY {
                    checkpoints = checkpoints.into_iter().step_by(2).collect();
                    spacing = spacing.saturating_mul(2);
                }
                next_checkpoint = state.place.bytes.saturating_add(spacing);
            }
        };
        let length = state.changed;
        let last_stage = match state.is_finished() && !truncated {
            true => RunStage::Finished,
            false => RunStage::CutShort,
        };
        let start = checkpoints[0].clone();
        checkpoints.push(state);
        reader.go_to(start.place)?;
        let mut player = Self {
            path: path.into(),
            reader,
            state: start,
            upcoming: None,
            checkpoints,
            inspected: None,
            now: Moment::START,
            length,
            truncated,
            last_stage,
        };
        player.play()?;
        Ok(player)
    }

    /// Restores the last checkpoint before now, if now is past or that saves much reading.
    fn jump(&mut self) -> Result<()> {
        let passed = self
            .checkpoints
            .partition_point(|state| state.changed <= self.now);
        let nearest = &self.checkpoints[passed - 1];
        let is_far_ahead = nearest.place.bytes > self.state.place.bytes + CHECKPOINT_SPACING;
        if self.now < self.state.changed || is_far_ahead {
            self.reader.go_to(nearest.place)?;
            self.state = nearest.clone();
            self.upcoming = None;
            self.inspect(self.inspected);
        }
        Ok(())
    }

    fn play(&mut self) -> Result<()> {
        loop {
            let entry = match self.upcoming.take() {
                Some(entry) => entry,
                None => match self.reader.next()? {
                    Next::RecordedChange(entry) => entry,
                    Next::End | Next::Truncated => {
                        self.state.end_as(self.last_stage);
                        return Ok(());
                    }
                },
            };
            if entry.at > self.now {
                self.upcoming = Some(entry);
                return Ok(());
            }
            self.state.apply(&entry, &self.reader)?;
            self.inspect(self.inspected);
        }
    }
}

impl Checkpoint {
    /// Takes the line that `reader` read last.
    fn apply(&mut self, entry: &RecordedChange, reader: &Reader) -> Result<()> {
        validate::time(entry.at.since_start())
            .and(validate::change(&self.cluster, &entry.change))
            .map_err(|cause| reader.damaged(cause))?;
        if entry.at < self.changed {
            return Err(reader.damaged("its time is before that of the line above"));
        }
        self.cluster.apply(&entry.change, entry.at);
        if self.format == 1 && matches!(entry.change, Change::Verdict(_) | Change::Progress(_)) {
            let verdict = format_1::completed_verdict(&self.cluster);
            self.cluster.apply(&Change::Verdict(verdict), entry.at);
        }
        self.place = reader.place();
        self.changed = entry.at;
        Ok(())
    }

    /// The last line need not say how the run ended.
    fn end_as(&mut self, stage: RunStage) {
        if self.cluster.verdict().status.stage != stage {
            let mut verdict = self.cluster.verdict().clone();
            verdict.status.stage = stage;
            self.cluster.apply(&Change::Verdict(verdict), self.changed);
        }
    }

    fn is_finished(&self) -> bool {
        match self.format {
            1 => format_1::is_finished(&self.cluster),
            _ => self.cluster.verdict().status.stage == RunStage::Finished,
        }
    }

    fn memory(&self) -> usize {
        let rails = self.cluster.rails().iter();
        let cells: usize = rails.map(|rail| rail.matrix.iter().count()).sum();
        self.cluster.hosts().len() * HOST_MEMORY + cells * size_of::<Cell>()
    }
}

fn cannot_play(path: &Path) -> String {
    format!("can't play {}", path.display())
}
