//! What child processes, Thrift clients and Kafka brokers send.

use bytes::Bytes;

use crate::kafka_batch::{self, Batch, Batcher, Codec, Compression, Content, Fetched, Layout, Sender, put_field};
use crate::multilang_message::{Framer, Message};
use crate::thrift_codec::Call;

/// The messages up to the first fault, when the output arrives `size` bytes at a time.
fn messages(output: &[u8], size: usize) -> Vec<String> {
    let (mut framer, mut seen) = (Framer::default(), Vec::new());
    for piece in output.chunks(size) {
        framer.push(piece);
        while let Some(message) = framer.next() {
            seen.push(match message {
                Err(fault) => return [seen, vec![fault]].concat(),
                Ok(Message::Emit(emit)) => format!("{emit:?}"),
                Ok(Message::Ack(id) | Message::Fail(id)) => id.to_string(),
                Ok(Message::Log(_, text) | Message::Unknown(text)) => text,
                Ok(Message::Pid | Message::Sync) => String::new(),
            });
        }
    }
    seen
}

pub fn multilang(input: &[u8]) {
    let [cut, output @ ..] = input else { return };
    assert_eq!(messages(output, input.len()), messages(output, usize::from(*cut) + 1));
}

/// Arguments that are written come back as they were, apart from the values that nothing reads.
pub fn thrift(frame: &[u8]) {
    let Ok((call, arguments)) = Call::read(frame) else { return };
    let is_kept = arguments.as_ref().is_ok_and(|arguments| !format!("{arguments:?}").contains("Skipped"));
    let (kept, mut reply) = (arguments.as_ref().ok().cloned(), call.reply(arguments).unwrap());
    // The fourth byte makes it a call.
    reply[3] = 1;
    if is_kept {
        assert_eq!(Call::read(&reply).unwrap().1.ok(), kept);
    }
}

/// The values of a fetch's records, up to the first fault.
fn values(mut fetch: Bytes) -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    while let Ok(Some(batch)) = Fetched::take(&mut fetch) {
        let _ =
            (batch.is_intact(), batch.end_offset(), batch.transaction(), batch.is_control().then(|| batch.aborts()));
        let outcome = batch.for_each(&mut Vec::new(), |_, _, fields| {
            fields.header(b"h");
            values.extend(fields.value.map(<[u8]>::to_vec));
        });
        if outcome.is_err() {
            break;
        }
    }
    values
}

/// The input is taken for a fetch, for the body of a batch, for a checkpoint's batches, and for values to send.
pub fn kafka(input: &[u8]) {
    let [choice, count, body @ ..] = input else { return };
    values(Bytes::copy_from_slice(body));

    let mut head = [0; kafka_batch::HEAD_BYTES];
    head[8..12].copy_from_slice(&((kafka_batch::HEAD_BYTES - 12 + body.len()) as u32).to_be_bytes());
    (head[16], head[22], head[60]) = (2, *choice, *count);
    values([&head, body].concat().into());

    let sender = Sender { id: 1, epoch: 1, is_transactional: true };
    for batch in Batch::all_in(Bytes::copy_from_slice(body)).unwrap_or_default() {
        let _ = batch.for_each(|content| _ = content.fields());
    }

    let compression = Compression { codec: Codec::NAMES[usize::from(choice % 5)].1, level: Some(1) };
    let layout = Layout { partitions: 1, bytes_max: 100 + usize::from(*count) * 8, count_max: 50, compression };
    let (mut batcher, sent) = (Batcher::new(layout, Vec::new()), Vec::from_iter(body.split(|&byte| byte == b'~')));
    for value in &sent {
        let mut content = Vec::new();
        [None, Some(*value), Some(&[])].into_iter().for_each(|field| put_field(&mut content, field));
        batcher.add(Content(&content));
    }
    let batches = Batch::all_in(batcher.finish().unwrap()).unwrap();
    assert!(batches.iter().all(|batch| batch.label.count == 1 || batch.label.plain_bytes <= layout.bytes_max));
    assert_eq!(Vec::from_iter(batches.iter().flat_map(|batch| values(batch.with_head(sender, 0, 0)))), sent);
}
