//! Real vendors' answers, served over TLS by `sushy-static`.

use std::fs::{self, Permissions};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::bmc::Certificate;
use crate::skip::{have_programs, skip};
use crate::wait::wait_until;

struct Server {
    child: Child,
    address: SocketAddr,
}

impl Server {
    fn start(dir: &Path, vendor: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let child = Command::new("sushy-static")
            .current_dir(dir)
            .args(["-i", "127.0.0.1", "-p", &address.port().to_string()])
            .args([
                "-m",
                &format!("{vendor}/redfish/v1"),
                "-c",
                "bmc.pem",
                "-k",
                "bmc.key",
            ])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { child, address };
        wait_until("sushy-static listens", 30, || {
            TcpStream::connect(address).is_ok()
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn each_vendor_gives_the_whole_node_or_nothing() {
    let Ok(captures) = std::env::var("FABTOP_CAPTURES") else {
        return skip("FABTOP_CAPTURES is not set");
    };
    if !have_programs(&["sushy-static"]) {
        return;
    }
    let home = tempfile::tempdir().unwrap();
    let dir = home.path();
    let mut tar = Command::new("tar");
    tar.current_dir(dir)
        .args(["xzf", &format!("{captures}/redfish/bmcs.tar.gz")]);
    assert!(tar.status().unwrap().success());
    let Certificate { certificate, key } = Certificate::self_signed();
    fs::write(dir.join("bmc.pem"), certificate.to_pem().unwrap()).unwrap();
    fs::write(dir.join("bmc.key"), key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    fs::write(dir.join("login"), "monitor:secret").unwrap();
    fs::set_permissions(dir.join("login"), Permissions::from_mode(0o600)).unwrap();

    let vendors = [
        ("dell", Some(614.0)),
        ("lenovo", Some(700.0)),
        ("nvidia_gb200", Some(1073.19)),
        ("nvidia_viking", None),
        ("nvidia_gh200", None),
    ];
    let servers = vendors.map(|(vendor, _)| Server::start(dir, vendor));
    // Only the first host can be reached, and a BMC needs none.
    let entry = |((vendor, _), server): (&(&str, _), &Server)| {
        format!(
            "  - {{names: {vendor}, bmc: 'https://{}'}}\n",
            server.address
        )
    };
    let entries: String = vendors.iter().zip(&servers).map(entry).collect();
    fs::write(dir.join("hosts.yaml"), format!("hosts:\n{entries}")).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_fabtop"))
        .current_dir(dir)
        .env("HOME", dir)
        .args(["check", "--passive", "--json", "--hostfile", "hosts.yaml"])
        .args(["--bmc-login", "login", "--bmc-ca", "bmc.pem"])
        .args(["--exec", r#"sh -c '[ "$0" = dell ] && exec "$@"' %h"#])
        .output()
        .unwrap();

    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(report["hosts"][1]["state"], "unreachable");
    for (place, (_, watts)) in vendors.into_iter().enumerate() {
        let host = &report["hosts"][place];
        assert_eq!(host["watts"].as_f64(), watts, "{host}");
        match watts {
            Some(_) => assert_eq!(host["power_source"], "redfish"),
            None => assert_eq!(
                host["power_note"],
                "the BMC has no power reading for the whole node"
            ),
        }
    }
}
