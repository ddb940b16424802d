//! HTTPS to one BMC. Nothing is sent before its certificate is checked, or to any other server.

use std::fmt::Display;
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST, LOCATION};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_openssl::SslStream;

use super::certificates::CertificateCheck;
use super::error::BmcError;
use crate::inventory::BmcAddress;

/// For one request, with its connection.
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_BODY_BYTES: usize = 1_000_000;
const MAX_REDIRECTS: usize = 3;

/// The resolver may hang, and the SSH logins need threads too.
static LOOKUPS: Semaphore = Semaphore::const_new(32);

pub struct Connection {
    address: BmcAddress,
    certificates: Arc<CertificateCheck>,
    /// Kept between requests, since a handshake is hard work for a BMC.
    sender: Option<SendRequest<Full<Bytes>>>,
}

impl Connection {
    pub fn new(address: BmcAddress, certificates: Arc<CertificateCheck>) -> Self {
        Self {
            address,
            certificates,
            sender: None,
        }
    }

    /// Follows redirects within the BMC, which some use to add a trailing slash.
    pub async fn request(
        &mut self,
        method: Method,
        path: &str,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, BmcError> {
        let mut target = self.own_path(path)?;
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::builder()
                .method(&method)
                .uri(&target)
                .header(HOST, self.address.to_string())
                .header(ACCEPT, "application/json")
                .header("OData-Version", "4.0");
            if !body.is_empty() {
                request = request.header(CONTENT_TYPE, "application/json");
            }
            let mut request = request
                .body(Full::new(body.clone()))
                .map_err(|_| BmcError::NotRedfish)?;
            request.headers_mut().extend(headers.clone());
            let answer = timeout(TIMEOUT, self.exchange(request)).await;
            let response = answer.map_err(|_| BmcError::TimedOut(TIMEOUT))??;
            match location(&response).filter(|_| response.status().is_redirection()) {
                Some(next) => target = self.own_path(next)?,
                None => return Ok(response),
            }
        }
        Err(BmcError::NotRedfish)
    }

    /// The path of a link, unless it leads to another server.
    fn own_path(&self, link: &str) -> Result<String, BmcError> {
        let uri: Uri = link.parse().map_err(|_| BmcError::NotRedfish)?;
        let is_own = match uri.scheme().zip(uri.authority()) {
            Some((scheme, server)) => {
                BmcAddress::of(&format!("{scheme}://{server}"), "").as_ref() == Ok(&self.address)
            }
            None => link.starts_with('/') && !link.starts_with("//"),
        };
        let path = uri.path_and_query().filter(|_| is_own);
        path.map(ToString::to_string).ok_or(BmcError::Redirected)
    }

    async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Bytes>, BmcError> {
        // A BMC may close an idle connection at any moment. A login is never sent twice.
        if let Some(kept) = self
            .sender
            .take()
            .filter(|_| request.method() != Method::POST)
        {
            match self.exchange_over(kept, request.clone()).await {
                Err(BmcError::Unreachable(_)) => {}
                outcome => return outcome,
            }
        }
        let fresh = self.connect().await?;
        self.exchange_over(fresh, request).await
    }

    async fn exchange_over(
        &mut self,
        mut sender: SendRequest<Full<Bytes>>,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Bytes>, BmcError> {
        sender.ready().await.map_err(unreachable)?;
        let (head, body) = sender
            .send_request(request)
            .await
            .map_err(unreachable)?
            .into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES)
            .collect()
            .await
            .map_err(|error| match error.is::<LengthLimitError>() {
                true => BmcError::TooLarge,
                false => unreachable(error),
            })?;
        self.sender = Some(sender);
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>, BmcError> {
        let tcp = TcpStream::connect(&*self.resolve().await?)
            .await
            .map_err(unreachable)?;
        let tls = self.certificates.tls_for(&self.address);
        let mut stream = tls
            .and_then(|tls| SslStream::new(tls, tcp))
            .map_err(unreachable)?;
        let handshake = Pin::new(&mut stream).connect().await;
        handshake.map_err(|error| handshake_failure(&error))?;
        self.certificates.verify(&self.address, stream.ssl())?;
        // Older BMCs take header names in no other case.
        let mut builder = http1::Builder::new();
        let handshake = builder
            .title_case_headers(true)
            .handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(unreachable)?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn resolve(&self) -> Result<Vec<SocketAddr>, BmcError> {
        let permit = LOOKUPS.acquire().await.map_err(unreachable)?;
        let target = (self.address.host.clone(), self.address.port);
        let lookup = spawn_blocking(move || {
            // A timeout can't stop the thread, so the thread holds the permit.
            let _permit = permit;
            target.to_socket_addrs()
        });
        let found = lookup.await.map_err(unreachable)?;
        Ok(found
            .map_err(|_| unreachable("its name does not resolve"))?
            .collect())
    }
}

pub fn location(response: &Response<Bytes>) -> Option<&str> {
    response.headers().get(LOCATION)?.to_str().ok()
}

fn handshake_failure(error: &openssl::ssl::Error) -> BmcError {
    let reason = (error.ssl_error()).and_then(|stack| stack.errors().first()?.reason());
    BmcError::Handshake(reason.unwrap_or("it closed the connection"))
}

fn unreachable(cause: impl Display) -> BmcError {
    BmcError::Unreachable(cause.to_string())
}
