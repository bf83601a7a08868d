//! Runs one of ferryq's commands against a cluster, and shows its time and memory.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::wait_for;
use crate::ferryq::Cluster;
use crate::options::Options;
use crate::process::{Process, new_log};
use crate::report::Figures;
use crate::report::Quantity::{Bytes, Time};
use crate::usage::Memory;

pub struct Invocation {
    name: &'static str,
    pub command: Command,
    pub input: Stdio,
}

impl Invocation {
    pub fn new(cluster: &Cluster, name: &'static str, arguments: &[impl AsRef<OsStr>]) -> Self {
        let mut command = cluster.command(name);
        command.args(arguments);
        Self { name, command, input: Stdio::null() }
    }

    pub async fn time(
        self,
        cluster: &mut Cluster,
        options: &Options,
        figures: &mut Figures,
    ) -> Result<Duration> {
        let Self { name, mut command, input } = self;
        cluster.forget_peak_memory()?;
        let (log, started) =
            (new_log(&options.log_dir, &format!("{name}-command"))?, Instant::now());
        let mut process = Process::spawn_reading(&mut command, input, &log)?;
        let (mut peak, mut status) = (0, None);
        wait_for("the command to end", async || {
            // The figure goes with the process, so this is its peak up to the last look.
            peak = Memory::of(process.pid()).map_or(peak, |memory| memory.peak);
            status = process.exit_status()?;
            Ok(status.is_some())
        })
        .await?;
        ensure!(
            status.is_some_and(|it| it.success()),
            "`ferryq {name}` failed: see {}",
            log.display()
        );
        let took = started.elapsed();
        figures.show(&format!("`ferryq {name}`"), Time(took));
        figures.show("Peak memory of the command", Bytes(peak));
        figures.show("Peak memory of a node", Bytes(cluster.memory()?.peak));
        Ok(took)
    }
}
