//! Server processes on loopback, which end when they are dropped.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rand::distr::{Alphanumeric, SampleString};
use tempfile::TempDir;

/// The size of a cluster, unless a workload varies it.
pub const NODES: usize = 3;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// All its output is appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        Self::spawn_reading(command, Stdio::null(), log)
    }

    pub fn spawn_reading(command: &mut Command, input: Stdio, log: &Path) -> Result<Self> {
        let file = File::options().append(true).open(log)?;
        let child = command.stdin(input).stdout(file.try_clone()?).stderr(file).spawn();
        let program = command.get_program().display();
        Ok(Self { child: child.with_context(|| format!("cannot run {program}"))?, log: log.into() })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub async fn wait_until(&mut self, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let started = Instant::now();
        let log = self.log.display();
        while !tokio::time::timeout(START_TIMEOUT, is_ready()).await.unwrap_or(false) {
            if let Some(status) = self.child.try_wait()? {
                bail!("a server ended with {status} before it was ready: see {log}");
            }
            ensure!(
                started.elapsed() < START_TIMEOUT,
                "a server was not ready after {START_TIMEOUT:?}: see {log}"
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

impl Drop for Process {
    /// Sends SIGKILL. The data is thrown away, so there is nothing to shut down cleanly.
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("cannot stop process {}: {error}", self.pid());
        }
    }
}

/// Makes an empty file for a process's output.
pub fn new_log(dir: &Path, name: &str) -> Result<PathBuf> {
    let path = dir.join(format!("{name}.log"));
    let created = fs::create_dir_all(dir).and_then(|()| File::create(&path));
    created.with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

/// Distinct loopback addresses that nothing listens on.
pub fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    let held = (0..count)
        .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(held.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?)
}

pub fn scratch_dir(parent: &Path) -> Result<TempDir> {
    Ok(TempDir::with_prefix_in("ferryq-bench-", parent)?)
}

pub fn new_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}
