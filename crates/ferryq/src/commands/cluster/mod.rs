//! `ferryq cluster`.

mod drain;
mod recover;
mod status;

use serde_json::json;

use super::Options;

#[derive(clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the nodes, and the partitions that lack a replica. Exits with 1 if any does
    Status(Options),
    /// Change the settings of the whole cluster, and show them
    Set {
        /// Of each partition: 3 or 5 [at first: 3]
        #[arg(long, value_name = "COUNT")]
        replicas: Option<u32>,
        /// How long a node may be away before its replicas are rebuilt elsewhere [at first: 600]
        #[arg(long, value_name = "SECONDS")]
        rebuild_after_seconds: Option<u32>,
        /// How fast each node may send, and receive, replicas that move [at first: 100]
        #[arg(long, value_name = "MIB")]
        transfer_mib_per_second: Option<u32>,
        #[command(flatten)]
        options: Options,
    },
    /// Move all replicas off a node, and wait for that. It goes on if this command is ended
    Drain {
        /// Its id or peer address
        node: String,
        /// Let the node hold replicas again
        #[arg(long)]
        cancel: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Drain a node, running or dead, and take it out of the cluster for good
    Remove {
        /// Its id or peer address
        node: String,
        #[command(flatten)]
        options: Options,
    },
    /// Bring back a cluster that has lost a majority for good. Without --lost, only say what that would lose
    Recover(recover::Command),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.action {
            Action::Status(options) => status::show(&options),
            Action::Set { replicas, rebuild_after_seconds, transfer_mib_per_second, options } => {
                let input = json!({
                    "Replicas": replicas,
                    "RebuildAfterSeconds": rebuild_after_seconds,
                    "TransferMibPerSecond": transfer_mib_per_second,
                });
                options.run("ConfigureCluster", input, |it| status::describe_upkeep(&it) + "\n")
            }
            Action::Drain { node, cancel: true, options } => {
                options.run("UndrainNode", json!({"Node": node}), |it: drain::Named| {
                    format!("Node {it} may hold replicas again.\n")
                })
            }
            Action::Drain { node, cancel: false, options } => drain::drain(&options, &node),
            Action::Remove { node, options } => drain::remove(&options, &node),
            Action::Recover(command) => command.run(),
        }
    }
}
