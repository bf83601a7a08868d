//! A queue's policy as a document: its outline is checked, and its keys keep their order.

use serde_json::{Map, Value, json};

use super::settings::invalid_attribute;
use crate::{Error, ErrorKind, Result};

/// Room for indentation, checked before parsing because a parsed document is many times larger.
const MAX_BYTES_AS_SENT: usize = 128 << 10;

pub(crate) const OF_A_QUEUE: Quotas = Quotas { bytes: 8192, statements: 20, principals: 50 };
pub(crate) const OF_A_TOPIC: Quotas = Quotas { bytes: 30 << 10, statements: 100, principals: 200 };

pub(crate) struct Quotas {
    bytes: usize,
    statements: usize,
    pub(super) principals: usize,
}

/// Equal to another that differs only in whitespace or the order of keys.
#[derive(Debug, PartialEq)]
pub(crate) struct Policy(Value);

impl Policy {
    pub(super) fn empty(queue_arn: &str) -> Self {
        let id = format!("{queue_arn}/SQSDefaultPolicy");
        Self(json!({"Version": "2008-10-17", "Id": id, "Statement": []}))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES_AS_SENT {
            return Err(over_limit(MAX_BYTES_AS_SENT, "bytes, whitespace included"));
        }
        let document = serde_json::from_str::<Map<_, _>>(text);
        let policy = Self(document.map_err(|_| invalid_attribute("Policy"))?.into());
        let has_effect = |it: &Value| matches!(it["Effect"].as_str(), Some("Allow" | "Deny"));
        if !policy.statements().iter().all(has_effect)
            || !ferryq_policy::Policy::is_well_formed(text)
        {
            return Err(invalid_attribute("Policy"));
        }
        Ok(policy)
    }

    /// The compact text that is stored, if the policy is within the quotas.
    pub(crate) fn to_text(&self, most: Quotas) -> Result<String> {
        if self.statements().len() > most.statements {
            return Err(over_limit(most.statements, "statements"));
        }
        if self.statements().iter().map(count_principals).sum::<usize>() > most.principals {
            return Err(over_limit(most.principals, "principals"));
        }
        let text = self.0.to_string();
        if text.len() > most.bytes { Err(over_limit(most.bytes, "bytes")) } else { Ok(text) }
    }

    /// A lone statement may stand without a list around it.
    pub(super) fn statements(&self) -> &[Value] {
        match &self.0["Statement"] {
            Value::Array(statements) => statements,
            statement => std::slice::from_ref(statement),
        }
    }

    pub(super) fn set_statements(&mut self, statements: Vec<Value>) {
        self.0["Statement"] = statements.into();
    }
}

fn count_principals(statement: &Value) -> usize {
    let by_kind = statement["Principal"].as_object().into_iter().flat_map(Map::values);
    by_kind.map(|principals| principals.as_array().map_or(1, Vec::len)).sum()
}

pub(super) fn over_limit(limit: usize, unit: &str) -> Error {
    ErrorKind::OverLimit.with(format!("A policy can have at most {limit} {unit}."))
}
