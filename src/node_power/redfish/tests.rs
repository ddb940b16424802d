//! Logins, certificates and bad answers, against stand-in BMCs.

#[path = "../../../tests/lab/support/bmc.rs"]
mod stand_in;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::stand_in::{Bmc, Certificate, PASSWORD, POWER, SESSIONS};
use super::*;
use crate::node_power::{Pollers, PowerUpdate, Sources};
use crate::wire::power::Draw;

struct Head {
    home: TempDir,
    authority: Option<PathBuf>,
    accept_new: bool,
}

impl Head {
    fn with_password(password: &str) -> Self {
        let home = TempDir::new().unwrap();
        let login = home.path().join("login");
        fs::write(
            &login,
            format!("\u{feff}# read-only\r\nmonitor:{password} \r\n\r\n"),
        )
        .unwrap();
        fs::set_permissions(login, Permissions::from_mode(0o600)).unwrap();
        Self {
            home,
            authority: None,
            accept_new: true,
        }
    }

    fn load(&self, urls: &[String]) -> Result<Option<Redfish>, BadInput> {
        let host = |url: &String| HostSpec {
            bmc: Some(url.clone()),
            ..HostSpec::named("n")
        };
        let options = RedfishOptions {
            url: None,
            login: Some(&self.home.path().join("login")),
            authority: self.authority.as_deref(),
            home: Some(self.home.path()),
            accept_new: self.accept_new,
        };
        Redfish::load(&Vec::from_iter(urls.iter().map(host)), options)
    }

    fn start(&self, urls: &[String]) -> Pollers {
        let sources = Sources {
            redfish: self.load(urls).unwrap(),
            command: None,
        };
        let mut pollers = Pollers::default();
        pollers.start(&[], &sources, Duration::from_millis(20));
        pollers
    }

    /// The first answer of each BMC.
    async fn read(&self, bmcs: &[Bmc]) -> Vec<String> {
        let mut pollers = self.start(&Vec::from_iter(bmcs.iter().map(Bmc::url)));
        let mut answers = vec![None; bmcs.len()];
        while answers.contains(&None) {
            let (host, answer) = next(&mut pollers).await;
            answers[host].get_or_insert(answer);
        }
        pollers.stop().await;
        answers.into_iter().flatten().collect()
    }
}

async fn next(pollers: &mut Pollers) -> (usize, String) {
    loop {
        let update = tokio::time::timeout(Duration::from_mins(1), pollers.updates.recv());
        let Ok(Some(PowerUpdate::Reading(host, reading))) = update.await else {
            panic!("no reading came");
        };
        match reading.draw {
            Draw::Pending => {}
            Draw::Known { watts, .. } => return (host.index(), watts.to_string()),
            Draw::Unknown(reason) => return (host.index(), reason),
        }
    }
}

#[tokio::test]
async fn one_session_serves_all_polls_is_renewed_when_it_ends_and_is_logged_out() {
    let (head, bmc) = (Head::with_password(PASSWORD), Bmc::on_loopback(300.0));
    let mut pollers = head.start(&[bmc.url()]);
    for _ in 0..5 {
        assert_eq!(next(&mut pollers).await.1, "300 W");
    }
    assert_eq!(bmc.state().logins, 1);
    let polls = Vec::from_iter(bmc.state().requests.iter().rev().take(4).cloned());
    assert!(
        polls.iter().all(|request| request.ends_with(POWER)),
        "{polls:?}"
    );

    bmc.state().sessions.clear();
    while bmc.state().logins < 2 {
        assert_eq!(next(&mut pollers).await.1, "300 W");
    }
    pollers.stop().await;
    assert!(bmc.state().sessions.is_empty());
}

#[tokio::test]
async fn a_figure_stands_through_two_failures_but_not_through_a_refused_login() {
    let (head, bmc) = (Head::with_password(PASSWORD), Bmc::on_loopback(300.0));
    let mut pollers = head.start(&[bmc.url()]);
    assert_eq!(next(&mut pollers).await.1, "300 W");
    let earlier_requests = {
        let mut state = bmc.state();
        state.fault = Some((POWER, "503 Busy\r\n\r\n".to_owned()));
        state.requests.len()
    };
    while !next(&mut pollers).await.1.contains("503") {}
    assert!(bmc.state().requests.len() >= earlier_requests + 3);

    bmc.state().fault = None;
    while next(&mut pollers).await.1 != "300 W" {}
    {
        let mut state = bmc.state();
        state.fault = Some((SESSIONS, "401 Unauthorized\r\n\r\n".to_owned()));
        state.sessions.clear();
    }
    while !next(&mut pollers).await.1.contains("refused the login") {}
}

#[tokio::test]
async fn a_server_that_speaks_no_tls_is_not_called_unreachable() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let head = Head::with_password(PASSWORD);
    let mut pollers = head.start(&[format!("https://{}", listener.local_addr().unwrap())]);
    let server = std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        stream
    });
    let reason = next(&mut pollers).await.1;
    assert!(reason.contains("failed (wrong version number)"), "{reason}");
    server.join().unwrap();
}

#[tokio::test]
async fn a_wrong_password_costs_one_failed_login_in_all() {
    let bmcs = [300.0; 8].map(Bmc::on_loopback);
    let answers = Head::with_password("wrong-one").read(&bmcs).await;
    let is_told =
        |answer: &String| answer.contains("refused the login") && !answer.contains("wrong-one");
    assert!(answers.iter().all(is_told), "{answers:?}");
    assert_eq!(
        bmcs.iter()
            .map(|bmc| bmc.state().failed_logins)
            .sum::<usize>(),
        1
    );
}

#[tokio::test]
async fn a_login_that_gets_no_clear_answer_is_sent_three_times_at_most() {
    let bmcs = [300.0; 8].map(Bmc::on_loopback);
    for bmc in &bmcs {
        bmc.state().fault = Some((SESSIONS, "500 Error\r\n\r\n".to_owned()));
    }
    Head::with_password("wrong-one").read(&bmcs).await;
    let requests = bmcs.iter().flat_map(|bmc| bmc.state().requests.clone());
    assert_eq!(requests.filter(|it| it.starts_with("POST")).count(), 3);
}

#[tokio::test]
async fn an_unknown_or_changed_certificate_gets_no_request() {
    let (mut head, bmcs) = (Head::with_password(PASSWORD), [Bmc::on_loopback(300.0)]);
    let assert_refused = async |head: &Head, words: &str| {
        bmcs[0].state().requests.clear();
        let answers = head.read(&bmcs).await;
        assert!(answers[0].contains(words), "{answers:?}");
        assert!(bmcs[0].state().requests.is_empty());
    };
    head.accept_new = false;
    assert_refused(&head, "is unknown (self-signed certificate)").await;
    for accept_new in [true, false] {
        head.accept_new = accept_new;
        assert_eq!(head.read(&bmcs).await, ["300 W"]);
    }
    let authority = head.home.path().join("ca.pem");
    let pem = || bmcs[0].state().certificate.certificate.to_pem().unwrap();
    fs::write(&authority, pem()).unwrap();

    bmcs[0].state().certificate = Certificate::self_signed();
    head.accept_new = true;
    assert_refused(&head, "has changed").await;
    head.authority = Some(authority.clone());
    assert_refused(&head, "fails the check against --bmc-ca").await;
    fs::write(&authority, pem()).unwrap();
    assert_eq!(head.read(&bmcs).await, ["300 W"]);

    let mut by_name = head.start(&[bmcs[0].url().replace("127.0.0.1", "localhost")]);
    assert!(next(&mut by_name).await.1.contains("hostname mismatch"));
}

#[tokio::test]
async fn each_bad_answer_is_unknown_with_its_reason_and_spoils_no_other_bmc() {
    let elsewhere = Bmc::on_loopback(1.0);
    let redirect = format!(
        "307 Moved\r\nLocation: {}/redfish/v1/\r\n\r\n",
        elsewhere.url()
    );
    let page = || "200 OK\r\n\r\n<html>".to_owned();
    let huge = format!("200 OK\r\n\r\n{}", " ".repeat(3_000_000));
    let cases = [
        (Value::Null, None, "no power reading"),
        (json!(0), None, "no power reading"),
        (json!("300"), None, "no power reading"),
        (json!(65535), None, "no power reading"),
        (json!(300), Some((POWER, page())), "not Redfish"),
        (json!(300), Some(("/redfish/v1/", page())), "not Redfish"),
        (
            json!(300),
            Some((POWER, "200 OK\r\n\r\nnull".to_owned())),
            "not Redfish",
        ),
        (json!(300), Some((POWER, huge)), "too large"),
        (
            json!(300),
            Some((POWER, redirect.clone())),
            "another server",
        ),
        (json!(300), Some((SESSIONS, redirect)), "another server"),
        (
            json!(300),
            Some((SESSIONS, "503 Busy\r\n\r\n".to_owned())),
            "503",
        ),
        (
            json!(300),
            Some(("/redfish/v1/", String::new())),
            "within 15 s",
        ),
        (json!(300), None, "300 W"),
    ];
    let bmcs = cases.clone().map(|(watts, fault, _)| {
        let bmc = Bmc::on_loopback(1.0);
        bmc.state().watts = watts;
        bmc.state().fault = fault;
        bmc
    });
    let answers = Head::with_password(PASSWORD).read(&bmcs).await;
    for ((answer, (.., words)), bmc) in answers.iter().zip(cases).zip(bmcs) {
        assert!(answer.contains(words), "{answer:?} lacks {words:?}");
        assert!(bmc.state().sessions.is_empty());
    }
    assert!(elsewhere.state().requests.is_empty());
}

#[test]
fn a_login_that_others_can_read_and_a_shared_bmc_are_refused() {
    let head = Head::with_password(PASSWORD);
    let error = |urls: &[String]| head.load(urls).unwrap_err().to_string();
    let urls = ["https://bmc", "https://BMC:443"].map(str::to_owned);
    assert!(error(&urls).contains("the same BMC"));
    assert!(!format!("{:?}", head.load(&urls[..1])).contains("s3cret"));

    let login = head.home.path().join("login");
    fs::write(&login, "only-the-password").unwrap();
    assert!(error(&[]).contains("USER:PASSWORD") && !error(&[]).contains("only-the"));
    fs::set_permissions(login, Permissions::from_mode(0o640)).unwrap();
    assert!(error(&[]).contains("chmod 600"));
}
