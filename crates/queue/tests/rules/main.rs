//! The rules of a partition, as stories on a fake clock and against a plain model.

mod model;
mod moves;
mod replica;
mod stories;
