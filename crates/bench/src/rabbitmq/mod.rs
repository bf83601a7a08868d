//! Starts RabbitMQ, and speaks AMQP to it.

mod amqp;
mod cluster;

pub use self::amqp::Amqp;
pub use self::cluster::Cluster;
