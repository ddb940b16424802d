//! The HTTP server for /metrics. A slow client delays neither other clients nor the survey.

use std::collections::VecDeque;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::report::metrics;

/// Past this the oldest client is dropped, so that idle ones can't lock Prometheus out.
const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
/// After `accept` fails, as it does while no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    scrapes: mpsc::Receiver<Scrape>,
    acceptor: AbortHandle,
}

/// A client that waits for the metrics.
pub struct Scrape(oneshot::Sender<Bytes>);

impl Scrape {
    pub fn answer(self, body: Bytes) {
        // The client may have left.
        self.0.send(body).ok();
    }
}

impl Server {
    pub fn start(listener: TcpListener) -> Self {
        let (scrape_sender, scrapes) = mpsc::channel(MAX_CLIENTS);
        let acceptor = tokio::spawn(accept(listener, scrape_sender)).abort_handle();
        Self { scrapes, acceptor }
    }

    pub fn waiting_scrapes(&mut self) -> impl Iterator<Item = Scrape> {
        std::iter::from_fn(|| self.scrapes.try_recv().ok()).take(MAX_CLIENTS)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn accept(listener: TcpListener, scrape_sender: mpsc::Sender<Scrape>) {
    let mut clients = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        clients.retain(|client| !client.is_finished());
        if clients.len() == MAX_CLIENTS
            && let Some(oldest) = clients.pop_front()
        {
            oldest.abort();
        }
        clients.push_back(tokio::spawn(serve_client(stream, scrape_sender.clone())).abort_handle());
    }
}

async fn serve_client(stream: TcpStream, scrape_sender: mpsc::Sender<Scrape>) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(
            TokioIo::new(stream),
            service_fn(|request| respond(request, &scrape_sender)),
        );
    // A client's errors are not worth a line in the log.
    timeout(CONNECTION_TIMEOUT, connection).await.ok();
}

async fn respond(
    request: Request<Incoming>,
    scrape_sender: &mpsc::Sender<Scrape>,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    const HINT: Bytes = Bytes::from_static(b"fabtop's metrics are at /metrics\n");
    let (status, body) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, HINT)
        }
        "/metrics" => match scrape(scrape_sender).await {
            Some(body) => (StatusCode::OK, body),
            None => (
                StatusCode::SERVICE_UNAVAILABLE,
                "fabtop is stopping\n".into(),
            ),
        },
        "/" => (StatusCode::OK, HINT),
        _ => (StatusCode::NOT_FOUND, HINT),
    };
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, metrics::CONTENT_TYPE)
        .header(ALLOW, "GET, HEAD")
        .body(Full::new(body))
}

async fn scrape(scrape_sender: &mpsc::Sender<Scrape>) -> Option<Bytes> {
    let (reply, body) = oneshot::channel();
    scrape_sender.send(Scrape(reply)).await.ok()?;
    body.await.ok()
}
