//! What a `probe` saw while the steps ran.

use serde::{Deserialize, Serialize};

use super::StepResult;

/// Steps are known by their index in the cell's `steps`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProbeResult {
    /// It is the same on every version.
    pub name: String,
    /// Such as `service/web`.
    pub target: String,
    /// The first and the last step that it watched.
    pub first_step: usize,
    pub last_step: usize,
    pub requests: u64,
    /// The seconds of outage that it allows.
    pub max_outage: f64,
    pub outages: Vec<Outage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outage {
    /// The step during which it began.
    pub step: usize,
    /// The seconds from the start of that step to its own.
    pub offset: f64,
    /// How long it lasted, which may be past the end of that step.
    pub seconds: f64,
    /// What the first request that failed was told.
    pub message: String,
}

impl ProbeResult {
    pub fn seconds_out(&self) -> f64 {
        self.outages.iter().fold(0.0, |sum, outage| sum + outage.seconds)
    }

    /// The outages, cut where one step ends and the next begins. The last step that was watched takes what is left.
    pub fn outages_by_step(&self, steps: &[StepResult]) -> Vec<Outage> {
        let mut pieces = Vec::new();
        for outage in &self.outages {
            let mut rest = outage.clone();
            while let Some(step) = steps.get(rest.step).filter(|_| rest.step < self.last_step) {
                let room = (step.seconds - rest.offset).max(0.0);
                if rest.seconds <= room {
                    break;
                }
                pieces.extend((room > 0.0).then(|| Outage { seconds: room, ..rest.clone() }));
                rest = Outage { step: rest.step + 1, offset: 0.0, seconds: rest.seconds - room, ..rest };
            }
            pieces.push(rest);
        }
        pieces
    }
}
