//! The BMC's figure for the whole node, through `ipmitool`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::unistd::{AccessFlags, access};

use super::reading::{RawReading, Sensor, SensorInfo, SensorOptions, SensorValue};
use crate::agent::{subprocess, sysfs};
use crate::wire::power::{PowerScope, PowerSource};

const NAME: &str = "the BMC";
const ARGUMENTS: [&str; 3] = ["dcmi", "power", "reading"];
const DEVICES: [&str; 3] = ["dev/ipmi0", "dev/ipmi/0", "dev/ipmidev/0"];
/// A little more than ipmitool itself waits for a reply.
const TIMEOUT: Duration = Duration::from_secs(17);
const PERIOD: Duration = Duration::from_secs(5);
const BRIEF_PERIOD: Duration = Duration::from_secs(10);
/// BMCs don't report their averaging period.
const ASSUMED_AVERAGING: Duration = Duration::from_secs(5);

pub struct Ipmi {
    program: PathBuf,
    device: Option<PathBuf>,
    options: SensorOptions,
}

pub fn find(root: &Path, options: SensorOptions) -> Option<Ipmi> {
    Some(Ipmi {
        program: subprocess::find("ipmitool")?,
        device: DEVICES
            .into_iter()
            .map(|device| root.join(device))
            .find(|device| device.exists()),
        options,
    })
}

impl Sensor for Ipmi {
    fn info(&self) -> SensorInfo {
        SensorInfo {
            timeout: Duration::from_secs(4),
            backoff: Duration::from_secs(600),
            ..SensorInfo::new(NAME, PowerSource::Ipmi, PowerScope::Node)
        }
    }

    fn read(&mut self) -> RawReading {
        let may_open =
            |device: &PathBuf| access(device, AccessFlags::R_OK | AccessFlags::W_OK).is_ok();
        let output = if self.options.sudo && !self.device.as_ref().is_some_and(may_open) {
            subprocess::as_root("ipmitool", ARGUMENTS, TIMEOUT)
        } else {
            let mut command = Command::new(&self.program);
            command.args(ARGUMENTS);
            subprocess::output(command, TIMEOUT)
        };
        let mut reading = match output {
            Ok(text) if text.contains("Could not open device") => self.unopened(),
            Ok(text) => parse(&text),
            Err(error) => SensorValue::Unknown(format!("{NAME} can't be queried: {error}")).into(),
        };
        reading.lag = ASSUMED_AVERAGING;
        reading.valid_for = match reading.value {
            SensorValue::Absent => Duration::MAX,
            _ if self.options.poll_briefly => BRIEF_PERIOD,
            _ => PERIOD,
        };
        reading
    }
}

impl Ipmi {
    fn unopened(&self) -> RawReading {
        let remedy = "only root may query the BMC: allow `ipmitool dcmi power reading` \
            in sudoers, and run with --sudo";
        self.device
            .as_ref()
            .map_or(SensorValue::Absent, |_| {
                SensorValue::Unknown(remedy.to_owned())
            })
            .into()
    }
}

fn parse(output: &str) -> RawReading {
    let figure = sysfs::field(output, "Instantaneous power reading");
    let watts = figure.and_then(|figure| figure.split(' ').next()?.parse().ok());
    let deactivated = sysfs::field(output, "Power reading state is") == Some("deactivated");
    RawReading {
        caveat: deactivated.then(|| {
            "the reading may be wrong: the BMC reports its power reading state as deactivated"
                .to_owned()
        }),
        ..SensorValue::gauge(NAME, watts.unwrap_or(f64::NAN)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Watts;

    fn reading(watts: &str, state: &str) -> RawReading {
        parse(&format!(
            "\n    Instantaneous power reading:    {watts} Watts\n    \
             Minimum during sampling period:    9 Watts\n    Power reading state is:    {state}\n"
        ))
    }

    #[test]
    fn a_deactivated_reading_is_shown_with_a_caveat() {
        let (reliable, doubtful) = (reading("312", "activated"), reading("312", "deactivated"));
        assert_eq!(
            (reliable.value, reliable.caveat),
            (SensorValue::Known(Watts(312.0)), None)
        );
        assert_eq!(doubtful.value, SensorValue::Known(Watts(312.0)));
        assert!(doubtful.caveat.is_some());
    }

    #[test]
    fn zero_and_nonsense_are_unknown() {
        for watts in ["0", "65535", "-3", "NaN", "many"] {
            assert!(
                matches!(reading(watts, "activated").value, SensorValue::Unknown(_)),
                "{watts}"
            );
        }
        assert!(matches!(
            parse("DCMI request failed because: Invalid command (c1)").value,
            SensorValue::Unknown(_)
        ));
    }
}
