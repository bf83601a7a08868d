mod backend;

pub use backend::{Backend, Deliveries, Fault};
