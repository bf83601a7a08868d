//! `ferryq config check`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;

use super::Config;
use super::file::File;
use crate::commands::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Read a file as `ferryq serve` would, with the FERRYQ_* variables, and start nothing
    Check {
        /// The TOML file
        #[arg(required_unless_present = "config")]
        file: Option<PathBuf>,
        /// The same, as `ferryq serve` takes it
        #[arg(long, env = "FERRYQ_CONFIG", value_name = "FILE")]
        config: Option<PathBuf>,
    },
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self::Check { file, config } = self;
        let path = file.or(config).context("name the file to check")?;
        let file = File::read(&path)?;
        let config = Config::of(file.flags([OsString::from("serve")].into_iter())?, Some(&file))?;
        config.kms.client(&config.region)?;
        let path = output::printable(&path.to_string_lossy());
        let topics = match config.topics.len() {
            0 => String::new(),
            count => format!("Topics declared: {count}\n"),
        };
        output::print(&format!(
            "{path} is valid. Queues declared: {}\n{topics}",
            config.queues.len()
        ))
    }
}
