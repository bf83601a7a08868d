//! The rules for what a message may hold.

pub(crate) mod attributes;
pub(crate) mod characters;
pub(crate) mod digest;
pub(crate) mod ids;
mod number;
pub(crate) mod system_attributes;
