//! Hands librdkafka many messages in one call. The safe wrapper can only do one, and looks the topic and the time up
//! for each.

use std::ffi::CString;
use std::ptr::{self, NonNull};

use rdkafka::ClientContext;
use rdkafka::bindings as native;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::framing::Outgoing;

/// Leaves the partition to the partitioner.
const ANY_PARTITION: i32 = -1;

/// Queues the messages, without their headers. Returns the first that was not taken and why, if one was not. If that
/// is because the queue is full, none after it was taken either.
pub fn enqueue(client: &Client<impl ClientContext>, topic: &str, messages: &[Outgoing]) -> Result<(), (usize, Code)> {
    let name = CString::new(topic).map_err(|_| (0, Code::InvalidTopic))?;
    let start = |bytes: Option<&[u8]>| bytes.map_or(ptr::null_mut(), |bytes| bytes.as_ptr().cast_mut().cast());
    let mut entries = Vec::from_iter(messages.iter().map(|message| native::rd_kafka_message_t {
        err: native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
        rkt: ptr::null_mut(),
        partition: ANY_PARTITION,
        payload: start(message.value),
        len: message.value.map_or(0, <[u8]>::len),
        key: start(message.key),
        key_len: message.key.map_or(0, <[u8]>::len),
        offset: 0,
        _private: ptr::null_mut(),
    }));
    // SAFETY: the client is alive, and the topic is released before this returns. Keys and values are only read, and
    // are copied during the call.
    unsafe {
        let topic = native::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut());
        let topic = NonNull::new(topic).ok_or((0, Code::InvalidTopic))?.as_ptr();
        let (copy, count) = (native::RD_KAFKA_MSG_F_COPY, entries.len() as i32);
        native::rd_kafka_produce_batch(topic, ANY_PARTITION, copy, entries.as_mut_ptr(), count);
        native::rd_kafka_topic_destroy(topic);
    }
    let mut codes = entries.iter().map(|entry| Code::from(entry.err)).enumerate();
    codes.find(|&(_, code)| code != Code::NoError).map_or(Ok(()), Err)
}
