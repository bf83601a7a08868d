//! Server processes on loopback, which end when they are dropped.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rand::distr::{Alphanumeric, SampleString};
use tempfile::TempDir;

/// The size of every cluster.
pub const NODES: usize = 3;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const START_POLL: Duration = Duration::from_millis(50);

pub struct Process {
    child: Child,
    log: Log,
}

pub struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    pub fn create(dir: &Path, name: &str) -> Result<Self> {
        let path = dir.join(format!("{name}.log"));
        let file = fs::create_dir_all(dir).and_then(|()| File::create(&path));
        Ok(Self { file: file.with_context(|| format!("cannot create {}", path.display()))?, path })
    }

    pub fn writer(&self) -> Result<File> {
        Ok(self.file.try_clone()?)
    }
}

impl Process {
    /// Standard output goes to the log. The caller chooses where standard error goes.
    pub fn spawn(command: &mut Command, log: Log) -> Result<Self> {
        let child = command.stdin(Stdio::null()).stdout(log.writer()?).spawn();
        Ok(Self {
            child: child
                .with_context(|| format!("cannot run {}", command.get_program().display()))?,
            log,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.child.stderr.take()
    }

    pub async fn wait_until(&mut self, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let started = Instant::now();
        let log = self.log.path.display();
        while !tokio::time::timeout(START_TIMEOUT, is_ready()).await.unwrap_or(false) {
            if let Some(status) = self.child.try_wait()? {
                bail!("a server ended with {status} before it was ready: see {log}");
            }
            ensure!(
                started.elapsed() < START_TIMEOUT,
                "a server was not ready after {START_TIMEOUT:?}: see {log}"
            );
            tokio::time::sleep(START_POLL).await;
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
