//! The kernel's command line, without secrets and without what is each host's own. What is dropped
//! here never leaves the host.

/// An option that contains one of these is dropped.
const SECRET_WORDS: [&str; 11] = [
    "pass", "pw", "token", "secret", "key", "cred", "auth", "psk", "cookie", "crypt", "iscsi",
];
/// They contain a secret's word, and matter to the network.
const HARMLESS_WORDS: [&str; 4] = ["passthrough", "passive", "bypass", "mem_encrypt"];
/// Where the host boots from, and what it is called.
const OWN_OPTIONS: [&str; 14] = [
    "BOOT_IMAGE",
    "BOOTIF",
    "initrd",
    "root",
    "rootflags",
    "netroot",
    "nfsroot",
    "resume",
    "resume_offset",
    "ip",
    "ifname",
    "hostname",
    "ds",
    "rd.lvm.lv",
];
const QUOTES: [char; 2] = ['"', '\''];
/// A run of letters and digits this long is taken for a UUID, a hash or a token.
const SHORTEST_ID: usize = 12;

/// The options, sorted by name.
pub fn comparable(command_line: &str, hostname: &str) -> String {
    let mut open_quote = None;
    let words = command_line.split(|c: char| {
        if QUOTES.contains(&c) && open_quote.is_none_or(|open| open == c) {
            open_quote = open_quote.xor(Some(c));
        }
        c.is_whitespace() && open_quote.is_none()
    });
    let short_name = hostname.split('.').next().unwrap_or(hostname);
    // The words after `--` are for init.
    let mut options: Vec<_> = (words.take_while(|word| *word != "--"))
        .filter(|word| !word.is_empty() && !may_be_secret(word) && !is_own(word, short_name))
        .collect();
    options.sort_by_key(|option| option.split('=').next());
    options.dedup();
    options.join(" ")
}

fn may_be_secret(option: &str) -> bool {
    let without = |text: String, word| text.replace(word, "");
    let text = HARMLESS_WORDS
        .into_iter()
        .fold(option.to_lowercase(), without);
    SECRET_WORDS.iter().any(|word| text.contains(word))
        || text.contains("://")
        || text.contains('@')
        || text.contains(QUOTES)
}

fn is_own(option: &str, hostname: &str) -> bool {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let is_id = |run: &str| run.len() >= SHORTEST_ID && run.contains(|c: char| c.is_ascii_digit());
    let is_address = |part: &str| part.parse::<std::net::Ipv4Addr>().is_ok();
    let is_mac =
        |part: &str| part.len() == 17 && part.split([':', '-']).all(|pair| pair.len() == 2);
    OWN_OPTIONS.contains(&name)
        || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_id)
        || value.split([':', ',', '/']).any(is_address)
        || value.split(',').any(is_mac)
        || (!value.is_empty()
            && value
                .split(['.', ':', ',', '/'])
                .any(|part| part == hostname))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_the_hosts_own_values_are_dropped() {
        let line = r#"BOOT_IMAGE=/vmlinuz root=UUID=0a1b ro password=hunter2 inst.Token="two words" quiet
            rd.luks.uuid=luks-3f2504e0-4f89-11d3-9a0c-0305e82c3301 opts=a,secret=x url=http://u:p@web/x
            iommu.passthrough=1 ww.name=n7.cluster master=10.0.0.1:4001 mac=0c:42:a1:00:00:07
            rootpw=x login='a b' quiet hugepagesz=1G console=ttyS0,115200 intel_pstate=passive -- --api hunter3"#;
        assert_eq!(
            comparable(line, "n7.cluster"),
            "console=ttyS0,115200 hugepagesz=1G intel_pstate=passive iommu.passthrough=1 quiet ro"
        );
    }
}
