//! One process of a Lambda runtime, from its start to its end.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use ferryq_service::now_millis;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;
use uuid::Uuid;

use super::environment::Variables;
use super::function::error_in;
use super::runtime_api::{Call, Invocation, Server};
use crate::commands::output::printable;

/// For its start, and between an answer and its next request.
const TO_GET_READY: Duration = Duration::from_secs(60);
/// An orphan would work on beside whoever gets its batch next.
const KILL_GROUP_AT_END_OF_INPUT: &str = "trap '' HUP INT TERM; read line; kill -s KILL -- -$1";

pub(super) struct Program {
    pub(super) command: Vec<OsString>,
    pub(super) variables: Variables,
    pub(super) arn: String,
    pub(super) timeout: Duration,
    pub(super) any_local_user: bool,
}

/// Dropping it kills the process, and all that it has started.
pub(super) struct Runtime {
    child: Child,
    /// Its input ends with this process, however that dies.
    _reaper: Child,
    group: Pid,
    server: Server,
    /// Its request for the next event.
    waiting: Option<oneshot::Sender<Invocation>>,
}

impl Program {
    pub(super) async fn start(&self) -> anyhow::Result<Runtime> {
        let server = Server::start(self.any_local_user).await?;
        let (program, arguments) = self.command.split_first().context("there is no command")?;
        let child = Command::new(program)
            .args(arguments)
            .env_clear()
            .envs(&self.variables)
            .env("AWS_LAMBDA_RUNTIME_API", server.address.to_string())
            .stdin(Stdio::null())
            // So that Ctrl-C reaches only this command, which lets the batches in hand finish.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run {}", printable(&program.to_string_lossy())))?;
        let group = child.id().and_then(|id| Pid::from_raw(id as i32)).context("it has no id")?;
        let reaper = Command::new("/bin/sh")
            .args(["-c", KILL_GROUP_AT_END_OF_INPUT, "sh", &group.as_raw_pid().to_string()])
            .env_clear()
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Runtime { child, _reaper: reaper, group, server, waiting: None })
    }
}

impl Runtime {
    pub(super) async fn await_request(&mut self) -> anyhow::Result<()> {
        let wait = async {
            while self.waiting.as_ref().is_none_or(oneshot::Sender::is_closed) {
                self.next_result().await?;
            }
            Ok(())
        };
        timeout(TO_GET_READY, wait)
            .await
            .unwrap_or_else(|_| Err(anyhow!("the runtime asked for no event within a minute")))
    }

    /// The outer error means that the process is of no more use; the inner is the handler's.
    pub(super) async fn invoke(
        &mut self,
        event: Bytes,
        program: &Program,
    ) -> anyhow::Result<anyhow::Result<Bytes>> {
        let (id, deadline) =
            (Uuid::new_v4().to_string(), now_millis() + program.timeout.as_millis() as u64);
        let invocation = Invocation { id: id.clone(), deadline, arn: program.arn.clone(), event };
        self.waiting
            .take()
            .and_then(|it| it.send(invocation).ok())
            .context("the runtime hung up")?;
        let wait = async {
            loop {
                if let Some((_, result)) =
                    self.next_result().await?.filter(|(about, _)| *about == id)
                {
                    return Ok(result.map_err(|report| anyhow!("{}", error_in(&report))));
                }
            }
        };
        let late = || {
            Err(anyhow!("it took over {} s, so its runtime is replaced", program.timeout.as_secs()))
        };
        timeout(program.timeout, wait).await.unwrap_or_else(|_| late())
    }

    /// Takes the runtime's next call, and gives it if it is about an invocation.
    async fn next_result(&mut self) -> anyhow::Result<Option<(String, Result<Bytes, Bytes>)>> {
        tokio::select! {
            biased;
            Some(call) = self.server.calls.recv() => match call {
                Call::Next(waiting) => self.waiting = Some(waiting),
                Call::Ended(id, result) => return Ok(Some((id, result))),
                Call::CannotStart(report) => bail!("the runtime cannot start: {}", error_in(&report)),
            },
            status = self.child.wait() => bail!("the runtime ended ({})", status?),
        }
        Ok(None)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        kill_process_group(self.group, Signal::KILL).unwrap_or_default();
    }
}
