//! Reads the host's power sensors.

pub(super) mod program;
pub(super) mod sysfs;

use std::io;
use std::sync::Arc;

use super::Context;
use crate::wire::Message;
use crate::wire::power::{Draw, PowerSample};

pub struct Sampler;

impl Sampler {
    pub fn start(context: &Arc<Context>) -> io::Result<Self> {
        context.outbox.send(&Message::Power(Box::new(PowerSample {
            draw: Draw::Unknown("power sensors are not read yet".to_owned()),
            ..PowerSample::default()
        })));
        Ok(Self)
    }
}
