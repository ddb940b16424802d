//! The BMC's figure for the whole node, through `ipmitool`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::unistd::{AccessFlags, access};

use super::reading::{Manner, Profile, Reading, Sensor, Value};
use crate::agent::{program, sysfs};
use crate::wire::power::PowerScope;

const NAME: &str = "the BMC";
const ARGUMENTS: [&str; 3] = ["dcmi", "power", "reading"];
const DEVICES: [&str; 3] = ["dev/ipmi0", "dev/ipmi/0", "dev/ipmidev/0"];
/// A little more than ipmitool itself waits for a reply.
const DEADLINE: Duration = Duration::from_secs(17);
const PERIOD: Duration = Duration::from_secs(5);
const BRIEF_PERIOD: Duration = Duration::from_secs(10);
/// BMCs average over a time that they don't tell.
const ASSUMED_AVERAGING: Duration = Duration::from_secs(5);

pub struct Ipmi {
    program: PathBuf,
    device: Option<PathBuf>,
    manner: Manner,
}

pub fn find(root: &Path, manner: Manner) -> Option<Ipmi> {
    Some(Ipmi {
        program: program::find("ipmitool")?,
        device: DEVICES
            .into_iter()
            .map(|device| root.join(device))
            .find(|device| device.exists()),
        manner,
    })
}

impl Sensor for Ipmi {
    fn profile(&self) -> Profile {
        Profile {
            patience: Duration::from_secs(4),
            rest: Duration::from_secs(600),
            ..Profile::new(NAME, PowerScope::Node)
        }
    }

    fn read(&mut self) -> Reading {
        let may_open =
            |device: &PathBuf| access(device, AccessFlags::R_OK | AccessFlags::W_OK).is_ok();
        let printed = if self.manner.sudo && !self.device.as_ref().is_some_and(may_open) {
            program::as_root("ipmitool", ARGUMENTS, DEADLINE)
        } else {
            let mut command = Command::new(&self.program);
            command.args(ARGUMENTS);
            program::output(command, DEADLINE)
        };
        let mut reading = match printed {
            Ok(text) if text.contains("Could not open device") => self.unopened(),
            Ok(text) => parse(&text),
            Err(error) => Value::Unknown(format!("{NAME} can't be asked: {error}")).into(),
        };
        reading.lag = ASSUMED_AVERAGING;
        reading.lasts = match reading.value {
            Value::Absent => Duration::MAX,
            _ if self.manner.briefly => BRIEF_PERIOD,
            _ => PERIOD,
        };
        reading
    }
}

impl Ipmi {
    fn unopened(&self) -> Reading {
        let remedy = "only root may ask the BMC: allow `ipmitool dcmi power reading` in sudoers, and run with --sudo";
        self.device
            .as_ref()
            .map_or(Value::Absent, |_| Value::Unknown(remedy.to_owned()))
            .into()
    }
}

fn parse(printed: &str) -> Reading {
    let figure = sysfs::field(printed, "Instantaneous power reading");
    let watts = figure.and_then(|figure| figure.split(' ').next()?.parse().ok());
    let deactivated = sysfs::field(printed, "Power reading state is") == Some("deactivated");
    Reading {
        doubt: deactivated.then(|| {
            "the figure is doubtful: the BMC calls its power reading deactivated".to_owned()
        }),
        ..Value::gauge(NAME, watts.unwrap_or(f64::NAN)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Watts;

    fn reading(watts: &str, state: &str) -> Reading {
        parse(&format!(
            "\n    Instantaneous power reading:    {watts} Watts\n    \
             Minimum during sampling period:    9 Watts\n    Power reading state is:    {state}\n"
        ))
    }

    #[test]
    fn a_deactivated_figure_is_shown_in_doubt() {
        let (sound, doubtful) = (reading("312", "activated"), reading("312", "deactivated"));
        assert_eq!(
            (sound.value, sound.doubt),
            (Value::Known(Watts(312.0)), None)
        );
        assert_eq!(doubtful.value, Value::Known(Watts(312.0)));
        assert!(doubtful.doubt.is_some());
    }

    #[test]
    fn zero_and_nonsense_are_unknown() {
        for watts in ["0", "65535", "-3", "NaN", "many"] {
            assert!(
                matches!(reading(watts, "activated").value, Value::Unknown(_)),
                "{watts}"
            );
        }
        assert!(matches!(
            parse("DCMI request failed because: Invalid command (c1)").value,
            Value::Unknown(_)
        ));
    }
}
