//! The `ferryq` command.

mod commands;
mod config;
mod damage;
mod descriptors;
mod fault_dir;
mod keygen;
mod kms;
mod restart;
mod serve;
mod signals;

use std::io::{IsTerminal, Write};

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use ferryq_raft::{exit, faults};
use tracing_subscriber::EnvFilter;

use crate::config::LogFormat;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const VERSION: &str = match faults::ARE_COMPILED_IN {
    true => concat!(env!("CARGO_PKG_VERSION"), " (test build)"),
    false => env!("CARGO_PKG_VERSION"),
};

/// A self-hosted, replicated server for the Amazon SQS API
#[derive(Parser)]
#[command(version = VERSION)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Box<config::Flags>),
    /// Make a new cluster secret and access key, as environment variables
    Keygen(keygen::Command),
    /// List, create, show, purge and delete queues
    Queue(commands::queue::Command),
    #[command(flatten)]
    Messages(commands::messages::Command),
    /// Take over the queues and messages of another SQS server
    Migrate(commands::migrate::Command),
    /// Run a Lambda handler, or call a URL, for the messages of a queue
    Trigger(Box<commands::trigger::Command>),
    /// Create and list the accounts of a running cluster
    Account(commands::account::Command),
    /// Manage the encryption keys of a running cluster
    Key(commands::key::Command),
    /// See and change the nodes of a running cluster
    Cluster(commands::cluster::Command),
    /// Save a running cluster's queues, identities and messages to a file
    Backup(commands::backup::Command),
    /// Load a backup into a new cluster
    Restore(commands::restore::Command),
    /// Check a configuration file
    #[command(subcommand)]
    Config(config::Command),
    /// Print the script that makes a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

fn main() {
    if let Err(error) = run() {
        // Not `eprintln`, which panics on a closed pipe.
        writeln!(std::io::stderr(), "error: {error:#}").unwrap_or_default();
        exit(1);
    }
    exit(0);
}

fn run() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Keygen(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ferryq", &mut script);
            commands::output::print(&String::from_utf8(script)?)
        }
        Command::Queue(command) => command.run(),
        Command::Messages(command) => command.run(),
        Command::Migrate(command) => command.run(),
        Command::Trigger(command) => command.run(),
        Command::Account(command) => command.run(),
        Command::Key(command) => command.run(),
        Command::Cluster(command) => command.run(),
        Command::Backup(command) => command.run(),
        Command::Restore(command) => command.run(),
        Command::Config(command) => command.run(),
        Command::Serve(flags) => {
            // From `serve` on, which then stands where the program's name would.
            let config = config::Config::resolve(*flags, std::env::args_os().skip(1))?;
            log_to_stderr(config.log_format);
            stop_on_panic();
            fault_dir::obey().context("cannot read FERRYQ_FAULT_DIR")?;
            serve::run(config)
        }
    }
}

fn log_to_stderr(format: LogFormat) {
    // openraft reports every retry to an absent peer as an error. What matters is logged by us.
    let wanted = std::env::var("RUST_LOG").unwrap_or_default();
    let filter = EnvFilter::new(format!("info,openraft=off,{wanted}"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// A replica that carried on after a broken invariant could diverge from the others.
fn stop_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        exit(101);
    }));
}
