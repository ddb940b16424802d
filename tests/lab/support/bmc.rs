//! A stand-in BMC: TLS with a self-signed certificate, sessions, and slow answers. Other test crates
//! include this file with `#[path]`.
#![allow(dead_code)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use serde_json::{Value, json};

pub const PASSWORD: &str = "s3cret:with\"quote";
pub const POWER: &str = "/redfish/v1/Chassis/1/Power";
pub const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";
const ANSWER_TIME: Duration = Duration::from_millis(80);

pub struct Certificate {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Certificate {
    /// Valid for 127.0.0.1.
    pub fn self_signed() -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("CN", "bmc").unwrap();
        let (name, mut builder) = (name.build(), X509::builder().unwrap());
        builder.set_version(2).unwrap();
        builder.set_subject_name(&name).unwrap();
        builder.set_issuer_name(&name).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder
            .set_not_before(&Asn1Time::from_unix(0).unwrap())
            .unwrap();
        builder
            .set_not_after(&Asn1Time::days_from_now(1).unwrap())
            .unwrap();
        let context = builder.x509v3_context(None, None);
        let address = SubjectAlternativeName::new()
            .ip("127.0.0.1")
            .build(&context);
        builder.append_extension(address.unwrap()).unwrap();
        builder.sign(&key, MessageDigest::sha256()).unwrap();
        let certificate = builder.build();
        Self { certificate, key }
    }
}

pub struct BmcState {
    pub certificate: Certificate,
    pub watts: Value,
    /// A path, and the status line's end, headers and body that answer it. An empty answer hangs.
    pub fault: Option<(&'static str, String)>,
    /// Each as `GET /path`.
    pub requests: Vec<String>,
    pub logins: usize,
    pub failed_logins: usize,
    pub sessions: Vec<String>,
}

#[derive(Clone)]
pub struct Bmc {
    pub address: SocketAddr,
    state: Arc<Mutex<BmcState>>,
}

impl Bmc {
    pub fn on_loopback(watts: f64) -> Self {
        Self::start(TcpListener::bind("127.0.0.1:0").unwrap(), watts)
    }

    pub fn start(listener: TcpListener, watts: f64) -> Self {
        let bmc = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::new(Mutex::new(BmcState {
                certificate: Certificate::self_signed(),
                watts: watts.into(),
                fault: None,
                requests: Vec::new(),
                logins: 0,
                failed_logins: 0,
                sessions: Vec::new(),
            })),
        };
        let server = bmc.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        bmc
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn state(&self) -> MutexGuard<'_, BmcState> {
        self.state.lock().unwrap()
    }

    /// Closes the connection after three requests, without notice.
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut tls = SslAcceptor::mozilla_intermediate(SslMethod::tls())?;
        tls.set_certificate(&self.state().certificate.certificate)?;
        tls.set_private_key(&self.state().certificate.key)?;
        let mut stream = BufReader::new(tls.build().accept(stream).map_err(io::Error::other)?);
        for _ in 0..3 {
            let lines = stream.by_ref().lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
            let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else {
                break;
            };
            let mut body = vec![0; header("Content-Length: ").map_or(0, |it| it.parse().unwrap())];
            stream.read_exact(&mut body)?;
            let answer = self
                .state()
                .answer(request, header("X-Auth-Token: "), &body);
            thread::sleep(ANSWER_TIME);
            let Some((head, body)) = answer.split_once("\r\n\r\n") else {
                return stream.read(&mut [0]).map(drop);
            };
            let answer = format!(
                "HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.get_mut().write_all(answer.as_bytes())?;
        }
        Ok(())
    }
}

impl BmcState {
    fn answer(&mut self, request: &str, token: Option<&str>, body: &[u8]) -> String {
        self.requests.push(request.to_owned());
        let (method, path) = request.split_once(' ').unwrap();
        let link = |path: &str| json!({"@odata.id": path});
        let is_logged_in = self.sessions.iter().any(|open| Some(&**open) == token);
        if let Some((_, answer)) = self.fault.as_ref().filter(|(faulty, _)| *faulty == path) {
            return answer.clone();
        }
        let resource = match (method, path) {
            ("GET", "/redfish/v1/") => {
                json!({"Systems": link("/redfish/v1/Systems"), "Links": {"Sessions": link(SESSIONS)}})
            }
            ("POST", SESSIONS) => return self.log_in(body),
            _ if !is_logged_in => return "401 Unauthorized\r\n\r\n".to_owned(),
            ("DELETE", _) => {
                self.sessions
                    .retain(|open| path != format!("{SESSIONS}/{open}"));
                json!({})
            }
            (_, "/redfish/v1/Systems") => return format!("308 Moved\r\nLocation: {path}/\r\n\r\n"),
            (_, "/redfish/v1/Systems/") => json!({"Members": [link("/redfish/v1/Systems/1")]}),
            (_, "/redfish/v1/Systems/1") => {
                json!({"Links": {"Chassis": [link("/redfish/v1/Chassis/1")]}})
            }
            (_, "/redfish/v1/Chassis") => json!({"Members": [link("/redfish/v1/Chassis/1")]}),
            (_, "/redfish/v1/Chassis/1") => json!({
                "ChassisType": "RackMount",
                "EnvironmentMetrics": link("/redfish/v1/Chassis/1/Absent"),
                "Power": link(POWER),
            }),
            (_, POWER) => json!({"PowerControl": [
                {"PowerConsumedWatts": self.watts},
                {"PowerConsumedWatts": 99, "PhysicalContext": "CPUSubsystem"},
            ]}),
            _ => return "404 Not Found\r\n\r\n".to_owned(),
        };
        format!("200 OK\r\n\r\n{resource}")
    }

    fn log_in(&mut self, body: &[u8]) -> String {
        let login: Value = serde_json::from_slice(body).unwrap();
        if login != json!({"UserName": "monitor", "Password": PASSWORD}) {
            self.failed_logins += 1;
            return format!("401 Unauthorized\r\n\r\n{login}");
        }
        self.logins += 1;
        let token = format!("token{}", self.logins);
        self.sessions.push(token.clone());
        format!(
            "201 Created\r\nX-Auth-Token: {token}\r\nLocation: https://own-name{SESSIONS}/{token}\r\n\r\n{{}}"
        )
    }
}
