//! One host's SSH config, as `ssh -G` prints it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use nix::unistd::{User, getuid};

use crate::launch::Options;
use crate::model::HostSpec;

/// Options that only OpenSSH supports, each with the values that turn it off.
const OPENSSH_ONLY: &[(&str, &[&str])] = &[
    ("ProxyJump", &["none"]),
    ("ProxyCommand", &["none"]),
    ("KnownHostsCommand", &["none"]),
    ("CertificateFile", &["none"]),
    ("PKCS11Provider", &["none"]),
    ("HostbasedAuthentication", &["no"]),
    ("PubkeyAuthentication", &["yes", "true", "unbound"]),
    ("GSSAPIKeyExchange", &["no"]),
    ("CanonicalizeHostname", &["no", "false"]),
    ("VerifyHostKeyDNS", &["no", "false"]),
    ("RevokedHostKeys", &["none"]),
    ("NoHostAuthenticationForLocalhost", &["no"]),
    ("BindAddress", &[]),
    ("BindInterface", &[]),
];

/// OpenSSH takes `~` from the password database, not from `HOME`.
static CURRENT_USER: LazyLock<Option<User>> =
    LazyLock::new(|| User::from_uid(getuid()).ok().flatten());

/// Lines of a lower-case keyword, a space and a value.
#[derive(Debug)]
pub struct HostConfig(String);

impl HostConfig {
    pub fn new(printed: String) -> Self {
        Self(printed)
    }

    /// OpenSSH's defaults, for a head that has no `ssh` to ask.
    pub fn defaults(host: &HostSpec, options: &Options) -> Self {
        let user = host.user.as_ref().or(options.user.as_ref());
        let user = user
            .or(CURRENT_USER.as_ref().map(|me| &me.name))
            .map_or("", String::as_str);
        let mut keys: Vec<_> = options.keys_for(host).cloned().collect();
        if keys.is_empty() {
            keys.extend(["ed25519", "ecdsa", "rsa"].map(|kind| format!("~/.ssh/id_{kind}").into()));
        }
        let mut lines = vec![
            format!("hostname {}", host.ssh_target()),
            format!("port {}", host.port.unwrap_or(22)),
            format!("user {user}"),
            "userknownhostsfile ~/.ssh/known_hosts".into(),
            "globalknownhostsfile /etc/ssh/ssh_known_hosts".into(),
        ];
        lines.extend(
            keys.iter()
                .map(|key| format!("identityfile {}", key.display())),
        );
        Self(lines.join("\n"))
    }

    fn all<'a>(&'a self, keyword: &str) -> impl Iterator<Item = &'a str> {
        let value = move |line: &'a str| line.strip_prefix(keyword)?.strip_prefix(' ');
        self.0.lines().filter_map(value)
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.all(keyword).next()
    }

    pub fn is_enabled(&self, keyword: &str) -> bool {
        matches!(self.get(keyword), Some("yes" | "true"))
    }

    pub fn hostname(&self) -> &str {
        self.get("hostname").unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.get("port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(22)
    }

    pub fn user(&self) -> &str {
        self.get("user").unwrap_or_default()
    }

    pub fn connect_timeout(&self) -> Option<Duration> {
        let seconds = self.get("connecttimeout")?.parse().ok()?;
        (seconds > 0).then(|| Duration::from_secs(seconds))
    }

    pub fn accepts_new_keys(&self) -> bool {
        matches!(
            self.get("stricthostkeychecking"),
            Some("no" | "false" | "accept-new")
        )
    }

    pub fn identity_files(&self) -> impl Iterator<Item = PathBuf> {
        self.all("identityfile")
            .map(expand_home)
            .filter(|path| path.exists())
    }

    /// The paths of a keyword that takes several.
    pub fn files(&self, keyword: &str) -> Vec<PathBuf> {
        let list = self
            .get(keyword)
            .filter(|list| *list != "none")
            .unwrap_or_default();
        // `ssh -G` doesn't quote, so a space may also be part of one path.
        if Path::new(list).exists() {
            return vec![list.into()];
        }
        list.split_whitespace().map(expand_home).collect()
    }

    /// Identifies the sshd that the head connects to directly.
    pub fn first_hop(&self) -> String {
        match self
            .get("proxyjump")
            .and_then(|hops| hops.split(',').next())
        {
            Some(jump) => jump.to_owned(),
            None => format!("{} {}", self.hostname(), self.port()),
        }
    }

    /// Whether ssh starts another ssh to reach the host.
    pub fn has_jump_host(&self) -> bool {
        let program = self
            .get("proxycommand")
            .and_then(|command| command.split(' ').next());
        self.get("proxyjump").is_some_and(|hops| hops != "none")
            || program.is_some_and(|program| Path::new(program).ends_with("ssh"))
    }

    /// Why libssh2 cannot be used for this host.
    pub fn needs_openssh(&self) -> Option<String> {
        let is_set = |(option, defaults): &&(&str, &[&str])| {
            (self.get(&option.to_lowercase())).is_some_and(|value| !defaults.contains(&value))
        };
        let has_tokens = |keyword: &&str| self.all(keyword).any(|path| path.contains(['%', '$']));
        let has_certificate =
            |key: PathBuf| Path::new(&format!("{}-cert.pub", key.display())).exists();

        if let Some((option, _)) = OPENSSH_ONLY.iter().find(is_set) {
            Some(format!("the SSH config sets {option}"))
        } else if (self.get("controlpath")).is_some_and(|path| expand_home(path).exists()) {
            Some("an SSH master connection is open".into())
        } else if self.identity_files().any(has_certificate) {
            Some("the key has a certificate".into())
        } else {
            let keywords = ["identityfile", "identityagent", "userknownhostsfile"];
            let keyword = keywords.into_iter().find(has_tokens)?;
            Some(format!("the SSH config has a token in its {keyword}"))
        }
    }
}

pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), CURRENT_USER.as_ref()) {
        (Some(rest), Some(me)) => me.dir.join(rest),
        _ => path.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn openssh_reason(printed: &str) -> Option<String> {
        HostConfig::new(printed.into()).needs_openssh()
    }

    #[test]
    fn what_distributions_set_stays_in_process() {
        let printed = "gssapiauthentication yes\ngssapikeyexchange no\nhashknownhosts yes\n\
            pubkeyauthentication true\ncanonicalizehostname false\nforwardx11trusted yes\n\
            controlpath /nonexistent/socket\nlocalforward 1 [a]:2\nremotecommand top";
        assert_eq!(openssh_reason(printed), None);
    }

    #[test]
    fn what_libssh2_lacks_is_named() {
        for (printed, named) in [
            ("proxyjump bastion", "ProxyJump"),
            (
                "proxycommand sss_ssh_knownhostsproxy -p %p %h",
                "ProxyCommand",
            ),
            ("hostbasedauthentication yes", "HostbasedAuthentication"),
            ("pubkeyauthentication false", "PubkeyAuthentication"),
            ("bindaddress 10.0.0.1", "BindAddress"),
            ("controlpath /", "master"),
            ("identityfile ~/.ssh/%h", "identityfile"),
        ] {
            assert!(
                openssh_reason(printed).unwrap().contains(named),
                "{printed}"
            );
        }
    }

    #[test]
    fn a_keyword_is_not_taken_for_one_that_it_begins() {
        let config = HostConfig::new("userknownhostsfile /a /b\nuser ops".into());
        assert_eq!(config.user(), "ops");
        assert_eq!(
            config.files("userknownhostsfile"),
            [Path::new("/a"), Path::new("/b")]
        );
    }
}
