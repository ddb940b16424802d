//! The SSH config of each host. `ssh -G` costs the head more than a login does, so it is asked once
//! for all hosts of a kind.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::timeout;

use super::config::HostConfig;
use super::kinds::{Kind, Kinds};
use super::openssh::OpenSsh;
use crate::launch::failure::Failure;
use crate::model::HostSpec;

/// How long a host waits for another's answer, which a `Match exec` may hold up.
const WAIT_FOR_KIN: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct ConfigCache {
    /// Known from the first answer on.
    kinds: OnceLock<Option<Kinds>>,
    answers: Mutex<HashMap<Kind, HostConfig>>,
    /// Held by a host whose answer may serve others.
    asking: tokio::sync::Mutex<()>,
}

impl ConfigCache {
    pub async fn of(
        &self,
        host: &HostSpec,
        openssh: &OpenSsh,
        limit: Duration,
    ) -> Result<HostConfig, Failure> {
        let asking = self.asking.try_lock();
        if asking.is_err() && self.may_share() {
            drop(timeout(WAIT_FOR_KIN, self.asking.lock()).await);
        }
        if let Some(config) = self.recall(host) {
            return Ok(config);
        }
        let (config, files) = openssh.resolve(host, limit).await?;
        self.kinds.get_or_init(|| kinds_in(&files));
        if let Some(kind) = self.kind_of(host)
            && config.hostname() == host.dialled()
        {
            self.answers().insert(kind, config.clone());
        }
        Ok(config)
    }

    fn may_share(&self) -> bool {
        self.kinds.get().is_none_or(Option::is_some)
    }

    fn recall(&self, host: &HostSpec) -> Option<HostConfig> {
        let kind = self.kind_of(host)?;
        Some(self.answers().get(&kind)?.renamed(host.dialled()))
    }

    fn kind_of(&self, host: &HostSpec) -> Option<Kind> {
        self.kinds.get()?.as_ref()?.of(host)
    }

    fn answers(&self) -> MutexGuard<'_, HashMap<Kind, HostConfig>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An `ssh` that names no files may be a wrapper with rules of its own.
fn kinds_in(files: &[PathBuf]) -> Option<Kinds> {
    let read = |file: &PathBuf| file.is_file().then(|| fs::read_to_string(file).ok())?;
    let texts: Vec<String> = files.iter().map(read).collect::<Option<_>>()?;
    Kinds::in_config(&texts.join("\n")).filter(|_| !files.is_empty())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::launch::Options;

    const LIMIT: Duration = Duration::from_secs(60);

    fn named(names: &str) -> Vec<HostSpec> {
        names.split(' ').map(HostSpec::named).collect()
    }

    fn reading(config: PathBuf) -> Option<OpenSsh> {
        let openssh = OpenSsh::find(&Options {
            ssh_config: Some(config),
            ..Options::default()
        });
        if openssh.is_none() {
            eprintln!("SKIPPED: ssh is not installed");
        }
        openssh
    }

    /// Checks that each host gets what OpenSSH says of it, and that only `spared` did without asking.
    async fn check(config: &str, hosts: &[HostSpec], spared: &str) {
        let folder = tempfile::tempdir().unwrap();
        let (file, included) = (folder.path().join("config"), folder.path().join("more"));
        fs::write(&file, config.replace("MORE", included.to_str().unwrap())).unwrap();
        fs::write(&included, "Host a2\nPort 2\n").unwrap();
        let Some(openssh) = reading(file) else {
            return;
        };
        let (configs, mut recalled) = (ConfigCache::default(), Vec::new());
        for host in hosts {
            recalled.extend(configs.recall(host).map(|_| &host.name));
            let (own, _) = openssh.resolve(host, LIMIT).await.unwrap();
            let given = configs.of(host, &openssh, LIMIT).await.unwrap();
            assert_eq!(given, own, "{} in {config}", host.name);
        }
        assert_eq!(recalled.iter().join(" "), spared, "{config}");
    }

    #[tokio::test]
    async fn hosts_that_match_the_same_patterns_share_an_answer() {
        let hosts = named("n1 n2 a1 a2 a3");
        for (config, spared) in [
            ("# ProxyCommand nc %h\nHost *\n User ops", "n2 a1 a2 a3"),
            ("Match final all\n Port 2", "n2 a1 a2 a3"),
            ("Host a?\n Port 2", "n2 a2 a3"),
            ("\tHOST=\"a\"* !a2\r\n Port 2\r\n", "n2 a3"),
            ("Host a*\n Include MORE", "n2 a3"),
            ("Host n*\n HostName N1", "a2 a3"),
        ] {
            check(config, &hosts, spared).await;
        }
    }

    #[tokio::test]
    async fn a_config_that_may_differ_by_more_than_patterns_is_read_for_each_host() {
        for config in [
            "ControlPath /tmp/%C",
            "HostName %h.example",
            "Match originalhost n2\n Port 2",
            "Match final host n2\n Port 2",
            "CanonicalizeHostname no",
        ] {
            check(config, &named("n1 n2"), "").await;
        }
    }

    #[tokio::test]
    async fn a_user_a_port_or_a_name_that_ssh_rewrites_sets_a_host_apart() {
        let mut hosts = named("n1 N2 10.1 me@n3 10.0.0.4 n5 n6 n7");
        hosts[5].user = Some("other".into());
        hosts[6].port = Some(2);
        hosts[7].address = Some("10.0.0.7".into());
        check("", &hosts, "10.0.0.4 n7").await;
    }

    #[tokio::test]
    async fn a_bad_config_is_reported_in_sshs_words_without_its_log() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "Prot 22").unwrap();
        let Some(openssh) = reading(file.path().into()) else {
            return;
        };
        let (configs, host) = (ConfigCache::default(), HostSpec::named("n1"));
        let reason = configs.of(&host, &openssh, LIMIT).await.unwrap_err().reason;
        assert!(
            reason.contains("Bad configuration option: prot"),
            "{reason}"
        );
        assert!(
            !reason.contains("debug1") && !reason.contains("OpenSSH_"),
            "{reason}"
        );
    }

    #[test]
    fn files_that_cannot_be_read_again_tell_nothing() {
        for files in [&[][..], &["/dev/null".into()], &["/nonexistent".into()]] {
            assert!(kinds_in(files).is_none());
        }
    }
}
