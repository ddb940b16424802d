//! Any text is refused in printable words, or gives safe names whose fold expands to the same set.
#![no_main]

use std::collections::BTreeSet;

use fabtop::hostlist::fold;
use fabtop::inventory::{ListedHost, expand};
use fabtop::model::MAX_HOSTS;
use fabtop::text::printable;
use libfuzzer_sys::{Corpus, fuzz_target};

/// Longer lists reach no other code, and would take most of the run's time.
const WORTH_KEEPING: usize = 200;

fuzz_target!(|text: &str| -> Corpus {
    let hosts = match expand(text) {
        Ok(hosts) => hosts,
        Err(refusal) => {
            let message = refusal.to_string();
            assert_eq!(printable(&message), message);
            return if message.contains("too many") {
                Corpus::Reject
            } else {
                Corpus::Keep
            };
        }
    };
    assert!(hosts.len() <= MAX_HOSTS);
    for host in hosts.iter().map(ListedHost::spec) {
        for word in host.user.iter().chain([&host.name]) {
            assert!(!word.is_empty() && !word.starts_with('-'), "{word:?}");
            assert!(
                word.chars()
                    .all(|c| c.is_alphanumeric() || "._-:%@+\\".contains(c)),
                "{word:?}"
            );
        }
    }
    let names = written(&hosts);
    assert_eq!(names.len(), hosts.len(), "a host is listed twice");
    let folded = fold(names.iter().map(String::as_str));
    let again = expand(&folded).unwrap_or_else(|refusal| panic!("{folded}: {refusal}"));
    assert_eq!(written(&again), names, "folded as {folded}");
    if hosts.len() > WORTH_KEEPING {
        Corpus::Reject
    } else {
        Corpus::Keep
    }
});

fn written(hosts: &[ListedHost]) -> BTreeSet<String> {
    hosts.iter().map(ListedHost::to_string).collect()
}
