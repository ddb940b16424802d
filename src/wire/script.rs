//! The steps that studies have agents run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScriptCommand {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScriptMessage {}
