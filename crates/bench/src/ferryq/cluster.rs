//! ferryq processes on loopback, which can be killed, wiped and started again.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::certificate::{self, CERT_FILE, KEY_FILE};
use crate::options::Options;
use crate::process::{NODES, Process, free_addresses, new_log, new_secret, scratch_dir};
use crate::sqs::{Api, Credentials, Sqs};
use crate::usage::{Memory, disk_bytes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Security {
    /// A key and a cluster secret.
    Standard,
    /// Also HTTPS.
    Https,
    /// No key and no secret.
    Open,
}

pub struct Cluster {
    /// Declared before `data`, so that the nodes stop before it is removed.
    nodes: Vec<Node>,
    data: TempDir,
    binary: PathBuf,
    security: Security,
    /// Also the token for metrics.
    secret: String,
    client: Sqs,
    peak_memory_of_killed: u64,
}

struct Node {
    process: Option<Process>,
    api: SocketAddr,
    peer: SocketAddr,
    dir: PathBuf,
    log: PathBuf,
}

impl Cluster {
    /// Three nodes, as in production. `name` tells this cluster's log files from those of others.
    pub async fn start(name: &str, options: &Options) -> Result<Self> {
        Self::start_with(name, NODES, Security::Standard, options).await
    }

    pub async fn start_with(
        name: &str,
        size: usize,
        security: Security,
        options: &Options,
    ) -> Result<Self> {
        let data = scratch_dir(&options.scratch_dir)?;
        let mut nodes = Vec::new();
        for (index, &[api, peer]) in free_addresses(2 * size)?.as_chunks().0.iter().enumerate() {
            let name = format!("{name}-{}", index + 1);
            let (dir, log) = (data.path().join(&name), new_log(&options.log_dir, &name)?);
            nodes.push(Node { process: None, api, peer, dir, log });
        }
        let endpoints = nodes.iter().map(|node| node.api.to_string().parse());
        let key_id = new_secret()[..20].to_uppercase();
        let credentials = Credentials { session_token: None, key_id, secret: new_secret() };
        let mut client = Sqs::new(&endpoints.collect::<Result<Vec<_>, _>>()?, credentials);
        if security == Security::Https {
            client.tls = Some(certificate::write_to(data.path())?);
        }
        let (binary, secret) = (options.ferryq.clone(), new_secret());
        let mut cluster =
            Self { nodes, data, binary, security, secret, client, peak_memory_of_killed: 0 };
        cluster.revive().await?;
        Ok(cluster)
    }

    /// Starts every node that is not running, and waits until all are ready.
    pub async fn revive(&mut self) -> Result<()> {
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            if node.process.is_none() {
                self.nodes[index].process = Some(Process::spawn(&mut self.serve(node), &node.log)?);
            }
        }
        let Self { nodes, client, secret, .. } = self;
        for (node, process) in nodes.iter_mut().flat_map(|node| &mut node.process).enumerate() {
            let ask = async || client.connect(node).await?.get("/readyz", secret).await;
            process.wait_until(async || ask().await.is_ok()).await?;
        }
        Ok(())
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self, node: usize) -> Result<()> {
        let process = self.nodes[node].process.take().context("the node was killed before")?;
        let peak = Memory::of(process.pid())?.peak;
        self.peak_memory_of_killed = self.peak_memory_of_killed.max(peak);
        Ok(())
    }

    /// Kills a node and removes its data.
    pub async fn wipe(&mut self, node: usize) -> Result<()> {
        self.kill(node)?;
        Ok(tokio::fs::remove_dir_all(&self.nodes[node].dir).await?)
    }

    pub fn client(&self) -> Sqs {
        self.client.clone()
    }

    /// Of the first node.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.nodes[0].api)
    }

    /// One of the `ferryq` commands that are clients, such as `queue list`.
    pub fn command(&self, name: &str) -> Command {
        let Credentials { key_id, secret, .. } = &self.client.credentials;
        let mut command = Command::new(&self.binary);
        command
            .args(name.split(' '))
            .args(["--endpoint", &self.endpoint()])
            .envs([("AWS_ACCESS_KEY_ID", key_id), ("AWS_SECRET_ACCESS_KEY", secret)])
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env_remove("AWS_SESSION_TOKEN");
        command
    }

    /// A directory that is removed with the cluster.
    pub fn scratch(&self) -> &Path {
        self.data.path()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.nodes.iter().flat_map(|node| &node.process).map(Process::pid).collect()
    }

    /// Of the largest node.
    pub fn memory(&self) -> Result<Memory> {
        let none = Memory { now: 0, peak: self.peak_memory_of_killed };
        self.pids().into_iter().try_fold(none, |most, pid| {
            let Memory { now, peak } = Memory::of(pid)?;
            Ok(Memory { now: now.max(most.now), peak: peak.max(most.peak) })
        })
    }

    pub fn forget_peak_memory(&mut self) -> Result<()> {
        self.peak_memory_of_killed = 0;
        self.pids().into_iter().try_for_each(Memory::forget_peak)
    }

    /// Of the largest node.
    pub fn disk_bytes(&self) -> u64 {
        self.nodes.iter().map(|node| disk_bytes(&node.dir)).max().unwrap_or(0)
    }

    pub async fn describe(&self) -> Result<Value> {
        self.client.connect(0).await?.call_json(Api::Admin, "DescribeCluster", &json!({})).await
    }

    /// Only a queue's leader reports its gauges.
    pub async fn leader_of(&self, queue_name: &str) -> Result<Option<usize>> {
        let label = format!(r#"queue="{queue_name}""#);
        let is_gauge = |line: &str| {
            line.starts_with("ferryq_queue_messages_visible{") && line.contains(&label)
        };
        for node in (0..self.nodes.len()).filter(|&node| self.nodes[node].process.is_some()) {
            let metrics = self.client.connect(node).await?.get("/metrics", &self.secret).await?;
            if str::from_utf8(&metrics)?.lines().any(is_gauge) {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    fn serve(&self, node: &Node) -> Command {
        let peers: Vec<String> = self.nodes.iter().map(|node| node.peer.to_string()).collect();
        let mut command = Command::new(&self.binary);
        command
            .args(["serve", "--listen", &node.api.to_string()])
            .args(["--peer-listen", &node.peer.to_string(), "--peers", &peers.join(",")])
            .arg("--data-dir")
            .arg(&node.dir)
            .env("RUST_LOG", "info")
            .env("NO_COLOR", "1");
        let secrets = [
            ("FERRYQ_CLUSTER_SECRET", &self.secret),
            ("FERRYQ_METRICS_TOKEN", &self.secret),
            ("FERRYQ_ACCESS_KEY_ID", &self.client.credentials.key_id),
            ("FERRYQ_SECRET_ACCESS_KEY", &self.client.credentials.secret),
        ];
        for (name, value) in secrets {
            match self.security {
                Security::Open => command.env_remove(name),
                Security::Standard | Security::Https => command.env(name, value),
            };
        }
        if self.security == Security::Https {
            command.arg("--tls-cert-file").arg(self.scratch().join(CERT_FILE));
            command.arg("--tls-key-file").arg(self.scratch().join(KEY_FILE));
        }
        command
    }
}
