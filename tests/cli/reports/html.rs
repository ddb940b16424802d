//! The HTML report in a real browser.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{RECORDING, run};
use crate::skip::have_programs;

/// Replaces the page with what the browser made of it.
const INSPECTOR: &str = r#"<script>
const page = document.documentElement, all = (query) => [...document.querySelectorAll(query)];
page.textContent = JSON.stringify({
  active: all("script, img, link, iframe, object, [href], [src]").length - 1,
  overflow: page.scrollWidth - page.clientWidth,
  headings: all("h2").map((heading) => heading.innerText),
  findings: all(".finding").map((finding) => finding.innerText),
  maps: all("svg.map").map((map) => map.getBoundingClientRect().width),
  colours: new Set(all("svg.map rect").map((tile) => getComputedStyle(tile).fill)).size,
});
</script>"#;

fn chromium(directory: &Path, args: &[&str]) -> String {
    let mut command = Command::new("chromium");
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
    ]);
    command.args(["--disable-background-networking", "--no-proxy-server"]);
    command.args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--user-data-dir=profile",
    ]);
    let output = command
        .args(args)
        .current_dir(directory)
        .env("HOME", directory)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_html_report_shows_and_prints_with_no_network_and_markup_stays_text() {
    if !have_programs(&["chromium"]) {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let markup = "<script>document.body.remove()</script><img src=x>";
    let recording = fs::read_to_string(RECORDING)
        .unwrap()
        .replace("eth1", markup);
    fs::write(directory.join("r.jsonl"), recording).unwrap();
    run(directory, &["replay", "r.jsonl", "--html", "r.html"]);

    // The page's own policy would stop the inspector, and hide a fault in its escaping.
    let page = fs::read_to_string(directory.join("r.html")).unwrap();
    let unguarded = page.replacen("Content-Security-Policy", "", 1);
    fs::write(directory.join("inspected.html"), unguarded + INSPECTOR).unwrap();
    let dom = chromium(
        directory,
        &["--window-size=800,600", "--dump-dom", "inspected.html"],
    );
    let seen = &dom[dom.find('{').unwrap()..=dom.rfind('}').unwrap()];
    let seen: serde_json::Value =
        serde_json::from_str(&seen.replace("&lt;", "<").replace("&gt;", ">")).unwrap();
    assert_eq!([&seen["active"], &seen["overflow"]], [0, 0], "{seen:#}");
    let slow = seen["findings"][1].as_str().unwrap();
    assert!(
        slow.contains("n3 sends at") && slow.contains(markup),
        "{slow}"
    );
    for heading in ["Findings", "Not tested", "Power"] {
        assert!(
            seen["headings"]
                .as_array()
                .unwrap()
                .contains(&heading.into()),
            "{seen:#}"
        );
    }
    assert!(
        seen["maps"][1].as_f64() > Some(300.0) && seen["colours"].as_u64() >= Some(4),
        "{seen:#}"
    );

    chromium(directory, &["--print-to-pdf=r.pdf", "r.html"]);
    let printed = String::from_utf8_lossy(&fs::read(directory.join("r.pdf")).unwrap()).into_owned();
    let sheets = printed.matches("/Type /Page\n").count();
    assert!((1..=3).contains(&sheets), "{sheets} sheets");
}
