//! Any thread may take a source's next chunk. This brings a worker's chunks to its first thread, in their order.

use downpour_engine::{Context, Data, Graph, Routed, Stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What has been made of one chunk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticketed<T> {
    /// Orders the chunks of one epoch.
    pub ticket: u64,
    pub rows: usize,
    pub contents: T,
}

impl<T: Clone + Send + 'static> Data for Ticketed<T> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn bytes(&self) -> usize {
        self.rows * size_of::<T>()
    }
}

pub fn gather<T>(graph: &mut Graph, chunks: Stream<Ticketed<T>>) -> Stream<Ticketed<T>>
where
    T: Clone + Send + Serialize + DeserializeOwned + 'static,
{
    let routed = graph.map("", &[chunks], |thread| {
        move |data, context: &mut Context<'_, _>| context.send(Routed { thread: thread.worker_first, data })
    });
    graph.exchange(routed)
}

pub fn in_order<T>(arrived: &mut Vec<Ticketed<T>>) -> impl Iterator<Item = T> {
    arrived.sort_by_key(|chunk| chunk.ticket);
    arrived.drain(..).map(|chunk| chunk.contents)
}
