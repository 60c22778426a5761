//! Queues of an AMQP 0-9-1 broker, such as RabbitMQ.

mod client;
mod input;

pub(crate) use input::AmqpInput;
