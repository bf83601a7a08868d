//! `ferryq keygen`.

use std::io::Write;

use rand::distr::{Alphanumeric, SampleString};

use crate::commands::output;

pub(crate) fn print() -> anyhow::Result<()> {
    output::make_private()?;
    let random = |length| Alphanumeric.sample_string(&mut rand::rng(), length);
    let mut out = std::io::stdout().lock();
    writeln!(out, "FERRYQ_CLUSTER_SECRET={}", random(43))?;
    writeln!(out, "FERRYQ_ACCESS_KEY_ID=FQ{}", random(18).to_uppercase())?;
    writeln!(out, "FERRYQ_SECRET_ACCESS_KEY={}", random(40))?;
    Ok(out.flush()?)
}
