//! The nodes of one test. Dropping them kills them, removes their data, and on failure shows
//! their logs.

use std::ops::{Index, IndexMut};
use std::time::Instant;
use std::{fs, thread};

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Node, Queue, eventually};

pub const CLUSTER_SECRET: &str = "the-secret-of-the-test-cluster";

/// More clusters than this starve each other of CPU and disk, and elect leaders for no reason.
static TURNS: Semaphore = Semaphore::const_new(4);

pub struct Cluster {
    pub nodes: Vec<Node>,
    created: Instant,
    dir: TempDir,
    _turn: SemaphorePermit<'static>,
}

impl Cluster {
    /// Nodes with a key and, if there are several, peers and a secret. None is started.
    pub async fn plan(size: usize) -> Self {
        let turn = TURNS.acquire().await.unwrap();
        let dir = TempDir::with_prefix("ferryq-test-").unwrap();
        let nodes = (0..size).map(|_| Node::new(dir.path())).collect();
        let mut cluster = Self { nodes, created: Instant::now(), dir, _turn: turn };
        if size > 1 {
            let peers: Vec<_> =
                cluster.nodes.iter().map(|it| it.peer_address.to_string()).collect();
            cluster.set("peers", &peers.join(",")).set("cluster-secret", CLUSTER_SECRET);
        }
        cluster
    }

    pub async fn of_three() -> Self {
        let mut cluster = Self::plan(3).await;
        cluster.start().await;
        cluster
    }

    /// Sets a flag on every node.
    pub fn set(&mut self, flag: &str, value: &str) -> &mut Self {
        for node in &mut self.nodes {
            node.set(flag, value);
        }
        self
    }

    /// Adds a node that is nobody's peer.
    pub fn add_stranger(&mut self) -> &mut Node {
        self.nodes.push_mut(Node::new(self.dir.path()))
    }

    /// Writes a file that lives as long as the cluster, and returns its path.
    pub fn write_file(&self, name: &str, contents: &str) -> String {
        let path = self.dir.path().join(name);
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    /// Starts the nodes that are down, and waits until all are ready.
    pub async fn start(&mut self) {
        self.nodes.iter_mut().filter(|node| !node.is_running()).for_each(Node::spawn);
        for node in &mut self.nodes {
            node.wait_for("/readyz").await;
        }
    }

    /// `kill -9` of every node at the same moment.
    pub fn kill_all(&mut self) {
        self.nodes.iter().for_each(|node| node.signal(Signal::KILL));
        for node in &mut self.nodes {
            node.reap();
        }
    }

    /// The node that last took the lead of the queue, then the other two.
    pub async fn leader_and_followers(&self, queue: &str) -> (usize, [usize; 2]) {
        let queue = format!("queue={queue}");
        let elected = |index: usize| self[index].log.last(&["leading partition", &queue]);
        let newest = || (0..3).max_by_key(|&index| elected(index)).unwrap();
        eventually("the queue has a leader", async || elected(newest()).is_some()).await;
        let leader = newest();
        (leader, [(leader + 1) % 3, (leader + 2) % 3])
    }

    /// Waits until the catalog and the queue have each finished a change of members.
    pub async fn wait_for_complete_replicas(&self, queue: &str, since: Instant) {
        for group in ["catalog", &format!("queue={queue}")] {
            self.wait_for_log(&["replicas are complete", group], since).await;
        }
    }

    /// Waits until some node logs a line that holds all the `phrases`.
    pub async fn wait_for_log(&self, phrases: &[&str], since: Instant) {
        let logged = |node: &Node| node.log.last(phrases) >= Some(since);
        eventually(&format!("a node logs {phrases:?}"), async || self.nodes.iter().any(logged))
            .await;
    }

    /// One queue, as reached through each of the given nodes.
    pub fn queue_through(&self, nodes: &[usize], name: &str) -> Vec<Queue> {
        nodes.iter().map(|&index| self[index].queue(name)).collect()
    }
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Node {
        &mut self.nodes[index]
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let mut crashed = self.nodes.iter_mut().any(Node::has_exited);
        for node in &mut self.nodes {
            node.reap();
            crashed |= node.log.last(&["panicked at"]).is_some();
        }
        if crashed || thread::panicking() {
            for (index, node) in self.nodes.iter().enumerate() {
                eprintln!(
                    "=== node {index}, {}\n{}",
                    node.api_address,
                    node.log.since(self.created)
                );
            }
            assert!(thread::panicking(), "a node panicked, or exited without being told to");
        }
    }
}
