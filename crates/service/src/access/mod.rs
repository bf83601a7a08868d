//! Who is calling, and what they may do.
//!
//! Invariant: an action that succeeds has passed [`Service::authorize`], or needs no permission.

mod audit;
mod authenticate;
mod authorize;
mod caller;
mod context;
mod neighbours;
mod prepared;
mod sessions;
mod visitors;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.access.rs"));
}

pub(crate) use audit::Audit;
pub(crate) use authorize::{Asked, OWNER_ONLY, Target};
pub use caller::{Caller, Origin};
pub(crate) use caller::{arn_of, root_arn};
pub(crate) use neighbours::Neighbour;
pub use prepared::stored_key;
pub(crate) use prepared::{Prepared, Principal};
pub use visitors::{SIGN_IN_SECONDS, Visitor};
