//! The one Redfish session with a BMC.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HeaderName};
use hyper::{HeaderMap, Method, Response, StatusCode, Uri};
use serde_json::{Value, json};

use super::connection::{Connection, location};
use super::error::BmcError;
use super::login::Login;
use crate::node_power::PollContext;
use crate::password::PasswordOutcome;

pub const SYSTEMS: &str = "/redfish/v1/Systems";
const ROOT: &str = "/redfish/v1/";
const TOKEN: HeaderName = HeaderName::from_static("x-auth-token");

pub struct Session {
    connection: Connection,
    login: Option<Arc<Login>>,
    /// A session's token, or the login itself for a BMC that has no sessions.
    credentials: HeaderMap,
    /// The session's own path, by which it is deleted.
    path: Option<String>,
}

impl Session {
    pub fn new(connection: Connection, login: Option<Arc<Login>>) -> Self {
        Self {
            connection,
            login,
            credentials: HeaderMap::new(),
            path: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.login.is_none() || !self.credentials.is_empty()
    }

    /// `None` if the run ends before the login is sent. After that it must not be cancelled, or the
    /// session would stay open.
    pub async fn log_in(&mut self, context: &PollContext) -> Option<Result<(), BmcError>> {
        let Some(login) = self.login.clone() else {
            return Some(Ok(()));
        };
        // The root needs no login, so a BMC that is down never makes others wait for their turn.
        let root = match context.until_stopped(self.get(ROOT)).await? {
            Ok(root) if root["Systems"].is_object() => root,
            Ok(_) => return Some(Err(BmcError::NotRedfish)),
            Err(error) => return Some(Err(error)),
        };
        let sessions = link(&root["Links"]["Sessions"]);
        let attempt = login.password.try_login(async |password| {
            if context.is_stopping() {
                return (None, PasswordOutcome::Unknown);
            }
            if !login.may_be_sent() {
                return (
                    Some(Err(BmcError::LoginUnanswered)),
                    PasswordOutcome::Unknown,
                );
            }
            let result = self.send_login(sessions, &login.user, password).await;
            let outcome = match result {
                Ok(()) => PasswordOutcome::Accepted,
                Err(BmcError::Refused) => PasswordOutcome::Refused,
                Err(_) => PasswordOutcome::Unknown,
            };
            (Some(result), outcome)
        });
        attempt
            .await
            .unwrap_or(Some(Err(BmcError::RefusedElsewhere)))
    }

    async fn send_login(
        &mut self,
        sessions: Option<&str>,
        user: &str,
        password: &str,
    ) -> Result<(), BmcError> {
        if let Some(path) = sessions {
            let body = json!({"UserName": user, "Password": password}).to_string();
            let response = self.send(Method::POST, path, body.into()).await?;
            match (response.status(), response.headers().get(TOKEN)) {
                (status, Some(token)) if status.is_success() => {
                    self.credentials.insert(TOKEN, token.clone());
                    self.path = session_path(&response);
                    return Ok(());
                }
                // The BMC has no sessions.
                (status, None) if status.is_success() => {}
                (
                    StatusCode::NOT_FOUND
                    | StatusCode::METHOD_NOT_ALLOWED
                    | StatusCode::NOT_IMPLEMENTED,
                    _,
                ) => {}
                (StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                    return Err(BmcError::Refused);
                }
                (status, _) => return Err(BmcError::Status(status)),
            }
        }
        let basic = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{user}:{password}"))
        );
        self.credentials
            .extend(basic.parse().map(|value| (AUTHORIZATION, value)));
        match self
            .get(SYSTEMS)
            .await
            .inspect_err(|_| self.credentials.clear())
        {
            Err(BmcError::Status(StatusCode::FORBIDDEN)) => Err(BmcError::Refused),
            outcome => outcome.map(drop),
        }
    }

    pub async fn get(&mut self, path: &str) -> Result<Value, BmcError> {
        let response = self.send(Method::GET, path, Bytes::new()).await?;
        match response.status() {
            StatusCode::UNAUTHORIZED if self.login.is_none() => Err(BmcError::NoLogin),
            StatusCode::UNAUTHORIZED if self.credentials.contains_key(TOKEN) => {
                self.credentials.clear();
                self.path = None;
                Err(BmcError::SessionEnded)
            }
            StatusCode::UNAUTHORIZED if !self.credentials.is_empty() => Err(BmcError::Refused),
            status if !status.is_success() => Err(BmcError::Status(status)),
            _ => {
                let resource = serde_json::from_slice(response.body()).ok();
                resource
                    .filter(Value::is_object)
                    .ok_or(BmcError::NotRedfish)
            }
        }
    }

    /// A BMC has room for few sessions, so one that is left open can lock others out.
    pub async fn log_out(&mut self) {
        if let Some(path) = self.path.take() {
            // If this fails, the session ends by its timeout.
            let _ = self.send(Method::DELETE, &path, Bytes::new()).await;
        }
    }

    async fn send(
        &mut self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<Bytes>, BmcError> {
        self.connection
            .request(method, path, &self.credentials, body)
            .await
    }
}

/// Only the path counts, since a BMC may call itself by another name or by its address.
fn session_path(response: &Response<Bytes>) -> Option<String> {
    let session: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let url: Uri = location(response).or(link(&session))?.parse().ok()?;
    Some(url.path().to_owned())
}

/// Where a reference to another resource leads.
pub fn link(reference: &Value) -> Option<&str> {
    Some(reference["@odata.id"].as_str()?.trim_end_matches('/'))
}
