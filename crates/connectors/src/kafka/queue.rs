//! One partition's queue of fetched messages. The safe wrapper's hides the offset at which a partition ends, without
//! which a gap at its end could not be passed.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::thread::{self, Thread};

use downpour_formats::Message;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::client::Consumer;
use super::offsets::Id;

pub enum Fetched<'a> {
    Message(Message<'a>, Headers<'a>),
    /// There was nothing more before this offset.
    End(u64),
    Failure(Code, String),
}

/// A message's headers, which are parsed only if they are asked for.
pub struct Headers<'a>(&'a native::rd_kafka_message_t);

impl<'a> Headers<'a> {
    /// The value of the last with this name.
    pub fn get(&self, name: &CStr) -> Option<&'a [u8]> {
        let (mut all, mut value, mut length) = (ptr::null_mut(), ptr::null(), 0);
        // SAFETY: the headers and their values belong to the message, and `all` is used only if the first call set it.
        unsafe {
            let is_found = Code::from(native::rd_kafka_message_headers(self.0, &mut all)) == Code::NoError
                && Code::from(native::rd_kafka_header_get_last(all, name.as_ptr(), &mut value, &mut length))
                    == Code::NoError;
            (is_found && !value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), length))
        }
    }
}

pub struct Queue {
    native: NonNull<native::rd_kafka_queue_t>,
    reader: Box<Thread>,
    /// A queue must not outlive its client.
    _consumer: Arc<Consumer>,
}

unsafe extern "C" fn wake(_: *mut native::rd_kafka_t, reader: *mut c_void) {
    // SAFETY: the pointer is `Queue::reader`, and the queue takes the callback back before it frees that.
    unsafe { &*reader.cast::<Thread>() }.unpark();
}

impl Queue {
    /// Call it before the partition is assigned. The calling thread is unparked whenever the queue ceases to be empty.
    pub fn new(consumer: &Arc<Consumer>, id: &Id) -> Option<Self> {
        let topic = CString::new(id.topic.as_str()).ok()?;
        // SAFETY: the client is alive, and the name is only read during the call.
        let queue = unsafe {
            native::rd_kafka_queue_get_partition(consumer.client().native_ptr(), topic.as_ptr(), id.partition)
        };
        let queue =
            Self { native: NonNull::new(queue)?, reader: Box::new(thread::current()), _consumer: Arc::clone(consumer) };
        let reader = ptr::from_ref::<Thread>(&queue.reader).cast_mut().cast();
        // SAFETY: the queue is alive, and so is `reader` until `drop` has taken the callback back.
        unsafe {
            // This keeps an assignment from forwarding the queue to the consumer's common one.
            native::rd_kafka_queue_forward(queue.native.as_ptr(), ptr::null_mut());
            native::rd_kafka_queue_cb_event_enable(queue.native.as_ptr(), Some(wake), reader);
        }
        Some(queue)
    }

    pub fn is_empty(&self) -> bool {
        // SAFETY: the queue is alive.
        unsafe { native::rd_kafka_queue_length(self.native.as_ptr()) == 0 }
    }

    /// Shows every waiting entry to `take`. One by one, each would cost a lock and a look at the clock.
    pub fn drain<Take: FnMut(Fetched<'_>)>(&self, mut take: Take) {
        let context = ptr::from_mut(&mut take).cast();
        // SAFETY: the queue is alive, and the callback runs only during the call, on this thread.
        unsafe { native::rd_kafka_consume_callback_queue(self.native.as_ptr(), 0, Some(show::<Take>), context) };
    }
}

unsafe extern "C" fn show<Take: FnMut(Fetched<'_>)>(entry: *mut native::rd_kafka_message_t, take: *mut c_void) {
    // SAFETY: `take` is the one of `Queue::drain`. The entry, its key and payload with their lengths, and its error text
    // last until this returns, and `take` cannot keep them.
    unsafe {
        let (message, take) = (&*entry, &mut *take.cast::<Take>());
        let offset = message.offset.max(0) as u64;
        take(match Code::from(message.err) {
            Code::NoError => {
                let bytes = |start: *mut c_void, length| {
                    (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), length))
                };
                let (key, value) = (bytes(message.key, message.key_len), bytes(message.payload, message.len));
                let timestamp =
                    Some(native::rd_kafka_message_timestamp(message, ptr::null_mut())).filter(|&time| time != -1);
                Fetched::Message(Message { offset, timestamp, key, value }, Headers(message))
            }
            Code::PartitionEOF => Fetched::End(offset),
            code => {
                let text = CStr::from_ptr(native::rd_kafka_message_errstr(message));
                Fetched::Failure(code, text.to_string_lossy().into_owned())
            }
        });
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is alive and not used again. Callbacks run under the lock that the first call takes.
        unsafe {
            native::rd_kafka_queue_cb_event_enable(self.native.as_ptr(), None, ptr::null_mut());
            native::rd_kafka_queue_destroy(self.native.as_ptr());
        }
    }
}
