//! Decides whether a BMC's certificate is trusted: by an authority, or by its pinned fingerprint.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::ssl::{Ssl, SslConnector, SslMethod, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};

use super::error::BmcError;
use crate::input::BadInput;
use crate::input::file::{MAX_HOST_FILE, read_text};
use crate::inventory::BmcAddress;

/// In the home directory. Each line has a BMC and the SHA-256 fingerprint of its certificate.
const PIN_FILE: &str = ".config/fabtop/known_bmcs";

#[derive(Debug)]
pub struct CertificateCheck {
    connector: SslConnector,
    /// `None` with `--bmc-ca`, which alone decides.
    pins: Option<Pins>,
}

#[derive(Debug)]
struct Pins {
    path: PathBuf,
    accept_new: bool,
    fingerprints: Mutex<HashMap<String, String>>,
}

impl CertificateCheck {
    pub fn load(
        authority: Option<&Path>,
        home: Option<&Path>,
        accept_new: bool,
    ) -> Result<Self, BadInput> {
        let (authorities, pins) = match authority {
            Some(path) => (read_authorities(path)?, None),
            None => {
                let system = openssl_probe::probe().cert_file;
                let system = system.and_then(|path| read_authorities(&path).ok());
                (
                    system.unwrap_or_default(),
                    Some(Pins::read(home, accept_new)?),
                )
            }
        };
        let connector = connector(authorities).map_err(|error| {
            BadInput::new(format!("can't set up TLS: {error}"), "check --bmc-ca")
        })?;
        Ok(Self { connector, pins })
    }

    /// The handshake succeeds with any certificate, so [`Self::verify`] must follow it.
    pub fn tls_for(&self, address: &BmcAddress) -> Result<Ssl, ErrorStack> {
        self.connector.configure()?.into_ssl(&address.host)
    }

    pub fn verify(&self, address: &BmcAddress, tls: &SslRef) -> Result<(), BmcError> {
        let digest = tls
            .peer_certificate()
            .and_then(|it| it.digest(MessageDigest::sha256()).ok());
        let digest = digest.ok_or(BmcError::UnknownCertificate("it sent none"))?;
        match (tls.verify_result(), &self.pins) {
            (X509VerifyResult::OK, _) => Ok(()),
            (error, None) => Err(BmcError::ForeignCertificate(error.error_string())),
            (error, Some(pins)) => {
                let fingerprint = format!("{:02X}", digest.iter().format(":"));
                pins.verify(address, &fingerprint, error)
            }
        }
    }
}

fn read_authorities(path: &Path) -> Result<Vec<X509>, BadInput> {
    let found = X509::stack_from_pem(read_text(path, MAX_HOST_FILE)?.as_bytes());
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        let remedy = "give a PEM file, with a line `-----BEGIN CERTIFICATE-----`";
        BadInput::new("the file holds no valid certificate", remedy).at(path.display())
    })
}

fn connector(authorities: Vec<X509>) -> Result<SslConnector, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    // A site's authority for BMCs is often not its root.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    authorities
        .into_iter()
        .try_for_each(|it| store.add_cert(it))?;
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_cert_store(store.build());
    builder.set_verify(SslVerifyMode::NONE);
    // Some BMCs end an answer by closing the connection. JSON that is cut short does not parse.
    builder.set_options(SslOptions::IGNORE_UNEXPECTED_EOF);
    Ok(builder.build())
}

impl Pins {
    fn read(home: Option<&Path>, accept_new: bool) -> Result<Self, BadInput> {
        let no_home = || {
            BadInput::new(
                "there is no home directory for pinned certificates",
                "set HOME",
            )
        };
        let path = home.ok_or_else(no_home)?.join(PIN_FILE);
        let text = path
            .exists()
            .then(|| read_text(&path, MAX_HOST_FILE))
            .transpose()?;
        let mut fingerprints = HashMap::new();
        for (number, line) in (1..).zip(text.unwrap_or_default().lines()) {
            let words = line
                .split_whitespace()
                .take_while(|word| !word.starts_with('#'));
            match words.collect_vec()[..] {
                [] => {}
                [bmc, fingerprint] => {
                    _ = fingerprints.insert(bmc.to_lowercase(), fingerprint.to_uppercase())
                }
                _ => {
                    let bad =
                        BadInput::new("the line is not `BMC FINGERPRINT`", "correct or remove it");
                    return Err(bad.at_line(&path, number));
                }
            }
        }
        Ok(Self {
            path,
            accept_new,
            fingerprints: Mutex::new(fingerprints),
        })
    }

    fn verify(
        &self,
        address: &BmcAddress,
        fingerprint: &str,
        error: X509VerifyResult,
    ) -> Result<(), BmcError> {
        let mut known = self
            .fingerprints
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let (bmc, path) = (address.to_string(), self.path.display());
        match known.get(&bmc) {
            Some(pinned) if pinned == fingerprint => Ok(()),
            Some(_) => Err(BmcError::ChangedCertificate(path.to_string())),
            None if self.accept_new => {
                self.append(&format!("{bmc} {fingerprint}\n"))
                    .map_err(|error| BmcError::NotPinned(format!("{path}: {error}")))?;
                known.insert(bmc, fingerprint.to_owned());
                Ok(())
            }
            None => Err(BmcError::UnknownCertificate(error.error_string())),
        }
    }

    fn append(&self, line: &str) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.path)?;
        // An editor may have left the last line open.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        let opening = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{opening}{line}").as_bytes())
    }
}
