//! Counts the words of a few sentences, for ever. `downpour drpc words "rain on the roof"` sums the counts of some.

use std::{process::ExitCode, time::Duration};

use downpour::stream::{Aggregator, Pipeline};

const SENTENCES: [&str; 3] = ["the rain falls on the roof", "the gutter fills", "rain runs down the pipe"];

fn main() -> ExitCode {
    let pipeline = Pipeline::new("trident_words", Duration::from_millis(100));
    let counts = pipeline
        .generate(|_| SENTENCES.map(String::from).to_vec())
        .each(|sentence, out| out.extend(sentence.split(' ').map(|word| (word.to_owned(), ()))))
        .persistent_aggregate("counts", Aggregator::count())
        .reader();
    pipeline.query("words", move |request| {
        let found = counts.get(request, request.args().split(' '))?;
        Ok([found.into_iter().filter_map(|(_, count)| count).sum::<u64>()])
    });
    downpour::launch(pipeline)
}
