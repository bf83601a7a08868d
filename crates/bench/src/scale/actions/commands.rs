//! One round of the commands that return at once. Each time includes the start of a process.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Size;
use crate::ferryq::Cluster;
use crate::report::Calls;

pub fn run(
    cluster: &Cluster,
    calls: &mut Calls,
    size: &Size,
    round: usize,
    full: &str,
) -> Result<()> {
    let (name, body) = (format!("command-{round}"), "b".repeat(size.body_bytes));
    let commands: [(_, &[&str]); _] = [
        ("queue create", &[&name]),
        ("queue list", &[]),
        ("queue show", &[full]),
        ("queue delete", &[&name, "--yes"]),
        ("send", &[full, &body]),
        ("peek", &[full]),
        ("receive", &[full, "--delete"]),
        ("cluster status", &[]),
        ("account list", &[]),
        ("key list", &[]),
    ];
    for (command, arguments) in commands {
        let started = Instant::now();
        let output = cluster.command(command).args(arguments).output()?;
        let (took, label) = (started.elapsed(), format!("ferryq {command}"));
        ensure!(
            output.status.success(),
            "`{label}` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        calls.add(&label, took, arguments.concat().len() + output.stdout.len());
    }
    Ok(())
}
