//! Runs real `ferryq` processes on loopback, and drives them with the AWS SDK.
//!
//! The binary is `FERRYQ_BIN`, or else the one that `cargo build` left in the same profile.

mod cluster;
mod history;
mod load;
mod log;
mod node;
mod queue;
mod sdk;
mod wait;

pub use cluster::{CLUSTER_SECRET, Cluster};
pub use load::Load;
pub use node::{Node, ferryq};
pub use queue::{Counts, Queue, bodies, numbered, receive_count};
pub use sdk::{Key, ROOT_KEY, Refusal};
pub use wait::eventually;
