//! The rules that every batch shares. Breaking one fails the whole request.

use crate::input::{List, Text, is_identifier, required};
use crate::output::Entry;
use crate::{ErrorKind, Result};

/// Separates the entries from their ids, once both the count and the ids are valid.
pub(crate) fn split_ids<'a, E>(
    action: &str,
    entries: Option<List<E, 10>>,
    take_id: impl Fn(&mut E) -> Option<Text<'a>>,
) -> Result<(Vec<String>, Vec<E>)> {
    let mut entries = entries.unwrap_or_default().or_count().map_err(|count| {
        let text = format!("Maximum number of entries per request are 10. You have sent {count}.");
        ErrorKind::TooManyEntriesInBatchRequest.with(text)
    })?;
    if entries.is_empty() {
        let text = format!("There should be at least one {action}RequestEntry in the request.");
        return Err(ErrorKind::EmptyBatchRequest.with(text));
    }
    let mut ids = Vec::with_capacity(entries.len());
    for entry in &mut entries {
        let id = required("Id", take_id(entry))?.0.into_owned();
        if !is_identifier(&id) {
            return Err(ErrorKind::InvalidBatchEntryId.with(
                "A batch entry id can only contain alphanumeric characters, hyphens and \
                 underscores. It can be at most 80 letters long.",
            ));
        }
        if ids.contains(&id) {
            return Err(ErrorKind::BatchEntryIdsNotDistinct.with(format!("Id {id} repeated.")));
        }
        ids.push(id);
    }
    Ok((ids, entries))
}

pub(crate) fn join_ids<T>(
    ids: Vec<String>,
    results: impl IntoIterator<Item = Result<T>>,
) -> Vec<Entry<T>> {
    ids.into_iter().zip(results).map(|(id, result)| Entry { id, result }).collect()
}
