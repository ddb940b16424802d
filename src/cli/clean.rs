//! `fabtop clean`: remove what fabtop has left on hosts.

use std::collections::BTreeMap;
use std::io::{self, Write};

use color_eyre::Result;
use color_eyre::eyre::bail;

use super::Exit;
use super::config::Config;
use crate::hostlist::fold;
use crate::launch;
use crate::text::printable;

pub async fn run(config: Config) -> Result<Exit> {
    let results = launch::clean(&config.hosts, &config.launch).await?;
    let mut by_result: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (result, host) in results.into_iter().zip(&config.hosts) {
        by_result.entry(result).or_default().push(&host.name);
    }
    for (result, names) in &by_result {
        let names = fold(names.iter().copied());
        match result {
            Ok(()) => writeln!(io::stdout(), "{}: cleaned", printable(&names))?,
            Err(reason) => eprintln!("{}: {reason}", printable(&names)),
        }
    }
    if !by_result.contains_key(&Ok(())) {
        bail!("no host was cleaned");
    }
    Ok(if by_result.len() == 1 {
        Exit::Clean
    } else {
        Exit::Findings
    })
}
