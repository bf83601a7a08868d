//! A queue's tags.

use std::collections::BTreeMap;

use ferryq_catalog::Queue;

use super::options;
use crate::access::Asked;
use crate::input::{Names, OnQueue, TagQueue, Tags, UntagQueue, required};
use crate::{Caller, Error, Output, Result, Service};

pub(crate) const MAX_TAGS: usize = 50;
const MAX_KEY_CHARACTERS: usize = 128;

impl Service {
    pub(crate) async fn tag_queue(
        &self,
        caller: &Caller<'_>,
        input: TagQueue<'_>,
    ) -> Result<Output> {
        let url = required("QueueUrl", input.queue_url)?;
        let tags = required("Tags", input.tags.filter(|tags| !tags.0.is_empty()))?;
        let tags = check(tags);
        let asked = tags.as_ref().map(Asked::tags).unwrap_or_default();
        let queue = self.queue_for_tags(caller, &url, asked).await?;
        let tags = tags?;
        self.update_queue(queue, |queue| add(queue, &tags)).await
    }

    pub(crate) async fn untag_queue(
        &self,
        caller: &Caller<'_>,
        input: UntagQueue<'_>,
    ) -> Result<Output> {
        let url = required("QueueUrl", input.queue_url)?;
        let keys = required("TagKeys", input.tag_keys.filter(|keys| !keys.is_empty()))?;
        let keys = keys_to_remove(keys)?;
        let queue = self.queue_for_tags(caller, &url, Asked::tags(&keys)).await?;
        self.update_queue(queue, |queue| {
            queue.tags.retain(|key, _| !keys.contains_key(key));
            Ok(())
        })
        .await
    }

    pub(crate) async fn list_queue_tags(
        &self,
        caller: &Caller<'_>,
        input: OnQueue<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, &required("QueueUrl", input.queue_url)?).await?;
        Ok(Output::Tags(queue.tags.clone()))
    }
}

pub(crate) fn add(queue: &mut Queue, tags: &BTreeMap<String, String>) -> Result<()> {
    queue.tags.extend(tags.clone());
    if queue.tags.len() > MAX_TAGS { Err(too_many()) } else { Ok(()) }
}

pub(super) fn check(tags: Tags<'_>) -> Result<BTreeMap<String, String>> {
    let mut checked = BTreeMap::new();
    for (key, value) in tags.0.or_count().map_err(|_| too_many())? {
        check_tag(&key, &value)?;
        options::check_tag(&key, &value)?;
        checked.insert(key.0.into_owned(), value.0.into_owned());
    }
    Ok(checked)
}

/// As tags without values. What is too long to be a key removes nothing, and is left out.
pub(crate) fn keys_to_remove(keys: Names<'_>) -> Result<BTreeMap<String, String>> {
    let keys =
        keys.items("TagKeys")?.into_iter().filter(|key| key.chars().count() <= MAX_KEY_CHARACTERS);
    Ok(keys.map(|key| (key.to_string(), String::new())).collect())
}

pub(crate) fn check_tag(key: &str, value: &str) -> Result<()> {
    if key.is_empty() || !is_tag_text(key, MAX_KEY_CHARACTERS) || !is_tag_text(value, 256) {
        return Err(Error::invalid(
            "A tag's key must have 1 to 128 characters and its value at most 256, from \
                 letters, digits, whitespace and _ . : / = + - @",
        ));
    }
    if key.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("aws:")) {
        return Err(Error::invalid("A tag's key cannot start with the reserved prefix aws:"));
    }
    Ok(())
}

fn is_tag_text(text: &str, max_characters: usize) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || c.is_whitespace() || "_.:/=+-@".contains(c);
    text.chars().count() <= max_characters && text.chars().all(is_allowed)
}

fn too_many() -> Error {
    Error::invalid(format!("A queue can have at most {MAX_TAGS} tags."))
}
