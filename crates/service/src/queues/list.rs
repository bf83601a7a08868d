//! Listing queues, a page at a time. A token holds the last name listed, so any node can go on.

use std::ops::Bound;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ferryq_catalog::Catalog;

use crate::input::ListQueues;
use crate::output::QueuePath;
use crate::{Caller, Error, Output, Result, Service};

const LARGEST_PAGE: u32 = 1000;
const TOKEN_PREFIX: &str = "after:";

impl Service {
    pub(crate) async fn list_queues(
        &self,
        caller: &Caller<'_>,
        input: ListQueues<'_>,
    ) -> Result<Output> {
        // Celery creates whatever is not listed, so a listing must never lag.
        self.backend.refresh_catalog().await?;
        page(&self.backend.catalog(), &caller.account_id, &input)
    }
}

fn page(catalog: &Catalog, account_id: &str, input: &ListQueues<'_>) -> Result<Output> {
    let size = input.max_results.map_or(Ok(LARGEST_PAGE), |size| {
        size.within(1..=LARGEST_PAGE, "MaxResults", "Must be between 1 and 1000, if provided.")
    })?;
    let prefix = input.queue_name_prefix.as_deref().unwrap_or_default();
    let token = input.next_token.as_deref().filter(|token| !token.is_empty());
    let last_listed = token.map(name_in_token).transpose()?;
    let start = match last_listed.as_deref() {
        Some(name) if name >= prefix => Bound::Excluded(name),
        _ => Bound::Included(prefix),
    };

    let names = catalog.queues_from(account_id, start).map(|queue| queue.name.as_str());
    let mut names = names.take_while(|name| name.starts_with(prefix));
    let listed: Vec<_> = names.by_ref().take(size as usize).collect();
    let has_more = input.max_results.is_some() && names.next().is_some();
    Ok(Output::Queues {
        next_token: listed.last().filter(|_| has_more).map(|name| token_after(name)),
        queues: listed.iter().map(|name| QueuePath::new(account_id, name)).collect(),
    })
}

fn token_after(name: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{TOKEN_PREFIX}{name}"))
}

fn name_in_token(token: &str) -> Result<String> {
    let text = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|it| String::from_utf8(it).ok());
    let name = text.as_deref().and_then(|text| text.strip_prefix(TOKEN_PREFIX));
    name.map(str::to_owned).ok_or_else(|| Error::invalid("Invalid NextToken value."))
}
