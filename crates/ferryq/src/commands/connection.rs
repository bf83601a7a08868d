//! Calls a node, and explains what went wrong.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use ferryq_client::{Api, Client, CredentialSource, Credentials, Endpoint, Error, Refusal, Trust};
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::advice::{advice, advice_on_queues};
use super::output::printable;

const ADMINISTRATION: Api = Api {
    signing_name: "ferryq",
    target_prefix: "Ferryq",
    content_type: "application/x-amz-json-1.0",
    // Well beyond the time for which a node without a majority holds a request.
    timeout: Duration::from_secs(30),
    longest_answer_bytes: 16 << 20,
};

const SQS: Api = Api {
    signing_name: "sqs",
    target_prefix: "AmazonSQS",
    // Ten messages of a mebibyte, every byte escaped.
    longest_answer_bytes: 64 << 20,
    ..ADMINISTRATION
};

const INSIST: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);

/// A node does not check the region in a signature.
const REGION: &str = "us-east-1";

#[derive(clap::Args)]
pub(super) struct Connection {
    /// Any node of the cluster
    #[arg(long, global = true, env = "AWS_ENDPOINT_URL", value_name = "URL")]
    #[arg(default_value = "http://127.0.0.1:9324")]
    endpoint: Endpoint,

    /// A profile in the AWS credentials or config file [default: the key in AWS_ACCESS_KEY_ID and
    /// AWS_SECRET_ACCESS_KEY, or else AWS_PROFILE, or else the default profile]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
}

pub(super) struct Session {
    client: Client,
    credentials: Option<Credentials>,
    advice: fn(&Error, bool) -> Option<&'static str>,
}

impl Connection {
    pub(super) fn open(&self) -> anyhow::Result<Session> {
        self.open_for(ADMINISTRATION)
    }

    pub(super) fn open_with_timeout(&self, timeout: Duration) -> anyhow::Result<Session> {
        self.open_for(Api { timeout, ..ADMINISTRATION })
    }

    pub(super) fn open_sqs(&self) -> anyhow::Result<Session> {
        Ok(Session { advice: advice_on_queues, ..self.open_for(SQS)? })
    }

    fn open_for(&self, api: Api) -> anyhow::Result<Session> {
        Ok(Session {
            credentials: CredentialSource::new(self.profile.clone(), std::env::vars_os()).load()?,
            client: Client::new(api, self.endpoint.clone(), REGION, &Trust::from_environment())?,
            advice,
        })
    }
}

/// The runtime is never dropped, since a name lookup that outlived its timeout must not be waited for.
pub(super) fn block_on<Work: Future>(work: Work) -> Work::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("a process can open a few files")
    });
    RUNTIME.block_on(work)
}

impl Session {
    /// With a server that need not be ferryq.
    pub(super) fn with_source(
        endpoint: Endpoint,
        region: &str,
        credentials: Credentials,
    ) -> anyhow::Result<Self> {
        let client = Client::new(SQS, endpoint, region, &Trust::from_environment().with_system())?;
        let advice =
            |_: &Error, _| Some("That is from the source. Check --from, its region and its key.");
        Ok(Self { client, credentials: Some(credentials), advice })
    }

    pub(super) fn call<Answer: DeserializeOwned>(
        &self,
        action: &str,
        input: &impl Serialize,
    ) -> anyhow::Result<Answer> {
        block_on(self.ask(action, input))
    }

    /// For a call that may be repeated: it outlasts a failover or a restart.
    pub(super) fn insist<Answer: DeserializeOwned>(
        &self,
        action: &str,
        input: &impl Serialize,
    ) -> anyhow::Result<Answer> {
        block_on(self.keep_asking(action, input))
    }

    pub(super) async fn ask<Answer: DeserializeOwned>(
        &self,
        action: &str,
        input: &impl Serialize,
    ) -> anyhow::Result<Answer> {
        self.attempt(action, input).await.map_err(|error| self.explain(error))
    }

    pub(super) async fn keep_asking<Answer: DeserializeOwned>(
        &self,
        action: &str,
        input: &impl Serialize,
    ) -> anyhow::Result<Answer> {
        let give_up = Instant::now() + INSIST;
        loop {
            match self.attempt(action, input).await {
                Err(error) if may_pass(&error) && Instant::now() < give_up => {
                    tokio::time::sleep(PAUSE).await
                }
                answer => return answer.map_err(|error| self.explain(error)),
            }
        }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        self.client.endpoint()
    }

    pub(super) fn credentials(&self) -> Option<&Credentials> {
        self.credentials.as_ref()
    }

    pub(super) fn parse<Answer: DeserializeOwned>(&self, json: &Value) -> anyhow::Result<Answer> {
        Answer::deserialize(json).map_err(|_| self.explain(Error::Unexpected(StatusCode::OK)))
    }

    /// `None` if the server is not ferryq, or does not take the key.
    pub(super) fn cluster_id(&self) -> anyhow::Result<Option<HeaderValue>> {
        let input = json!({"MaxResults": 1});
        let answer =
            block_on(self.client.call_raw("ListQueues", &input, self.credentials.as_ref()));
        let answer = answer.map_err(|error| self.explain(error))?;
        match answer.status().is_server_error() {
            true => Err(self.explain(Error::Unexpected(answer.status()))),
            false => Ok(answer.headers().get("x-ferryq-cluster").cloned()),
        }
    }

    pub(super) async fn attempt<Answer: DeserializeOwned>(
        &self,
        action: &str,
        input: &impl Serialize,
    ) -> Result<Answer, Error> {
        self.client.call(action, input, self.credentials.as_ref()).await
    }

    pub(super) fn explain(&self, error: Error) -> anyhow::Error {
        let advice =
            (self.advice)(&error, self.credentials.is_some()).map(|it| format!("\n  {it}"));
        let (report, advice) = (printable(&error.to_string()), advice.unwrap_or_default());
        match error {
            Error::Refused(_) => anyhow!("{report}{advice}"),
            _ => anyhow!("{}: {report}{advice}", self.client.endpoint()),
        }
    }
}

pub(super) fn may_pass(error: &Error) -> bool {
    match error {
        Error::Connect(_) | Error::Broken(_) | Error::TimedOut(_) => true,
        // A load balancer's own answer is not one of this API.
        Error::Unexpected(status) | Error::Refused(Refusal { status, .. }) => {
            status.is_server_error()
        }
        _ => false,
    }
}
