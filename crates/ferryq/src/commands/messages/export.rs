//! `ferryq export`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use ferryq_service::now_millis;
use serde_json::json;

use crate::commands::Options;
use crate::commands::connection::Session;
use crate::commands::output::{self, counted, printable};
use crate::commands::progress::Progress;
use crate::commands::whole_file::WholeFile;

#[derive(clap::Args)]
pub(crate) struct Command {
    queue: String,
    /// A file of that name is replaced only by a whole export [default: standard output]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Command {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let session = self.options.connection.open_sqs()?;
        let Some(path) = self.file.as_deref().filter(|&it| it != "-") else {
            output::make_private()?;
            let out = io::stdout().lock();
            let is_terminal = out.is_terminal();
            return match self.write(&session, &mut BufWriter::new(out), is_terminal) {
                Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => Ok(()),
                written => written.map(drop),
            };
        };
        let name = printable(&path.to_string_lossy());
        let cannot_write = || format!("cannot write {name}");
        let mut file = WholeFile::create(path).with_context(cannot_write)?;
        let messages = self.write(&session, &mut file.out, false)?;
        file.finish().with_context(cannot_write)?;
        let text = format!("Exported {} to {name}.\n", counted(messages, "message"));
        self.options.print(&json!({"Exported": messages}), text)
    }

    /// Gives the number of messages.
    fn write(
        &self,
        session: &Session,
        out: &mut impl Write,
        is_terminal: bool,
    ) -> anyhow::Result<u64> {
        // Only the bar needs it, and reading messages does not take this permission.
        let expected = session.counts(&self.queue).unwrap_or_default().iter().sum();
        let mut progress =
            (!is_terminal).then(|| Progress::quiet_at_first(expected, "messages exported"));
        let mut written = 0;
        session.walk(&self.queue, |messages| {
            for mut message in messages {
                let is_delayed = message.state == "delayed";
                message.delayed_until = is_delayed.then(|| now_millis() + message.hidden_millis);
                let line = serde_json::to_string(&message)?;
                let line = if is_terminal { output::in_ascii(&line) } else { line };
                writeln!(out, "{line}").context("cannot write the export")?;
                written += 1;
            }
            progress.iter_mut().for_each(|it| it.set(written));
            Ok(())
        })?;
        out.flush().context("cannot write the export").map(|()| written)
    }
}

fn is_broken_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}
