//! `ferryq keygen`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rand::distr::{Alphanumeric, SampleString};

use crate::commands::output::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Command {
    /// A new file, which only you may read. One that exists is kept [default: standard output]
    file: Option<PathBuf>,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Some(path) = self.file.filter(|it| it != Path::new("-")) else {
            output::make_private()?;
            return Ok(write_variables(&mut io::stdout().lock())?);
        };
        let name = printable(&path.to_string_lossy());
        match write_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
                "{name} exists, and was left as it is\n  Messages cannot be read without the \
                 cluster secret that they were stored under. Go on with this file, or name a new one."
            ),
            written => written.with_context(|| format!("cannot write {name}")),
        }
    }
}

fn write_new(path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let written = write_variables(&mut file).and_then(|()| file.sync_all());
    // A second run would take a part for the whole.
    written.inspect_err(|_| _ = fs::remove_file(path))
}

fn write_variables(out: &mut impl Write) -> io::Result<()> {
    let random = |length| Alphanumeric.sample_string(&mut rand::rng(), length);
    writeln!(out, "FERRYQ_CLUSTER_SECRET={}", random(43))?;
    writeln!(out, "FERRYQ_ACCESS_KEY_ID=FQ{}", random(18).to_uppercase())?;
    writeln!(out, "FERRYQ_SECRET_ACCESS_KEY={}", random(40))?;
    out.flush()
}
