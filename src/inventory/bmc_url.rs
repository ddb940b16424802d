//! The URL of a host's BMC.

use std::fmt;

use hyper::Uri;

use crate::input::{BadInput, quoted};

const HTTPS_PORT: u16 = 443;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BmcAddress {
    /// A name in lower case, or an address.
    pub host: String,
    pub port: u16,
}

impl BmcAddress {
    /// From a URL in which `%h` stands for `host`.
    pub fn of(template: &str, host: &str) -> Result<Self, BadInput> {
        if template.contains('@') {
            return Err(BadInput::new(
                "a BMC's URL can't hold a login, which `ps` would show",
                "put USER:PASSWORD in a file, and name it with --bmc-login",
            ));
        }
        let url = template.replace("%h", host);
        let bad = |what: &str| {
            BadInput::new(
                format!("{} {what}", quoted(template)),
                "write it as in https://%h-bmc",
            )
        };
        let uri: Uri = url.parse().map_err(|_| bad("is not a URL"))?;
        let (Some("https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(bad(
                "does not start with https://, so the login would not be encrypted",
            ));
        };
        if !["", "/redfish/v1"].contains(&uri.path().trim_end_matches('/')) {
            return Err(bad("has a path"));
        }
        let has_port = authority.as_str() != authority.host();
        let port = authority.port_u16().or((!has_port).then_some(HTTPS_PORT));
        Ok(Self {
            host: authority.host().trim_matches(['[', ']']).to_lowercase(),
            port: port.ok_or_else(|| bad("has no valid port"))?,
        })
    }
}

/// As in a URL.
impl fmt::Display for BmcAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]", self.host)?,
            false => f.write_str(&self.host)?,
        }
        match self.port {
            HTTPS_PORT => Ok(()),
            port => write!(f, ":{port}"),
        }
    }
}

pub fn check_bmc_url(template: &str) -> Result<String, BadInput> {
    BmcAddress::of(template, "host").map(|_| template.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_https_url_names_a_bmc() {
        let address = |url| BmcAddress::of(url, "N1").map(|it| it.to_string()).ok();
        for (url, expected) in [
            ("https://%h-bmc", "n1-bmc"),
            ("https://%h.ipmi:443/redfish/v1/", "n1.ipmi"),
            ("https://[fd00::1]:8443", "[fd00::1]:8443"),
        ] {
            assert_eq!(address(url).as_deref(), Some(expected));
        }
        for url in [
            "%h-bmc",
            "http://%h",
            "https://a:b@%h",
            "https://%h/x",
            "https://%h:99999",
            "",
        ] {
            assert_eq!(address(url), None, "{url}");
        }
    }
}
