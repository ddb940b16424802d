//! Why a BMC gives no figure. No text names the host, so that hosts which fail alike share a line,
//! and none quotes an answer, which could hold the login.

use std::time::Duration;

use hyper::StatusCode;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BmcError {
    #[error("the BMC can't be reached ({0}); check --bmc, and the head's route to the BMCs")]
    Unreachable(String),
    #[error(
        "the TLS handshake with the BMC failed ({0}); check the port in --bmc, and that the BMC's firmware has TLS 1.2"
    )]
    Handshake(&'static str),
    #[error("the BMC did not answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error(
        "the BMC's certificate is unknown ({0}); name its authority with --bmc-ca, or pin it with --accept-new"
    )]
    UnknownCertificate(&'static str),
    #[error("the BMC's certificate fails the check against --bmc-ca ({0})")]
    ForeignCertificate(&'static str),
    #[error(
        "the BMC's certificate has changed; if that is expected, remove the BMC's line from {0} and use --accept-new"
    )]
    ChangedCertificate(String),
    #[error("the BMC's certificate can't be pinned: {0}")]
    NotPinned(String),
    #[error("the BMC wants a login; give one with --bmc-login")]
    NoLogin,
    #[error("the BMC refused the login; check --bmc-login")]
    Refused,
    #[error("another BMC refused the login, so it was not sent to this one; check --bmc-login")]
    RefusedElsewhere,
    #[error(
        "the first BMCs neither accepted nor refused the login, so it was not sent again, to avoid a lockout"
    )]
    LoginUnanswered,
    #[error("the BMC ended the session")]
    SessionEnded,
    #[error("the BMC redirects to another server, which is not followed; check --bmc")]
    Redirected,
    #[error("the BMC answered with HTTP status {0}")]
    Status(StatusCode),
    #[error("the BMC's answer is too large")]
    TooLarge,
    #[error("the BMC's answer is not Redfish JSON; check --bmc, and that Redfish is enabled")]
    NotRedfish,
    #[error(
        "the BMC serves several nodes, and does not say which is this host; use --power-command"
    )]
    SeveralNodes,
    #[error("the BMC has no power reading for the whole node")]
    NoFigure,
}

impl BmcError {
    /// Trying again could lock the account, or can't help.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::NoLogin
                | Self::Refused
                | Self::RefusedElsewhere
                | Self::LoginUnanswered
                | Self::SeveralNodes
        )
    }
}
