mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.queue.rs"));
}
pub use proto::*;
