//! State in an outside store: Trident's table of updates, its encoding, take-over and fencing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use downpour_engine::job::Outcome;
use downpour_engine::query::QueryError;
use downpour_stream::store::{Failure, KeyLayout, MemoryStore, Store, Stored, Write};
use downpour_stream::{Aggregator, Decimal, Error, Pipeline, Record};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::queries::call;
use crate::support::*;

type Hook = dyn Fn(&mut MemoryStore, &Write<'_>) -> Result<(), Failure> + Send + Sync;

/// A store that counts its reads, lets a test step in before each write, and joins keys as HBase does.
#[derive(Clone, Default)]
pub struct Watched {
    pub inner: MemoryStore,
    pub before_put: Option<Arc<Hook>>,
    pub gets: Arc<AtomicUsize>,
    pub keys_got: Arc<AtomicUsize>,
}

impl Store for Watched {
    fn key_layout(&self) -> KeyLayout {
        Box::new(|fields| if fields.is_empty() { "$GLOBAL$".into() } else { fields.concat() })
    }

    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        self.gets.fetch_add(1, Relaxed);
        self.keys_got.fetch_add(keys.len(), Relaxed);
        self.inner.get(keys)
    }

    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure> {
        self.before_put.iter().try_for_each(|hook| hook(&mut self.inner, write))?;
        self.inner.put(write)
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure> {
        self.inner.scan(visit)
    }

    fn owner(&mut self) -> Result<Option<String>, Failure> {
        self.inner.owner()
    }

    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure> {
        self.inner.claim(old, new)
    }
}

fn holding(values: &[(&str, &str)]) -> MemoryStore {
    let store = MemoryStore::default();
    values.iter().for_each(|(key, value)| store.insert(key, value));
    store
}

fn contents(store: &MemoryStore) -> String {
    store.values().iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

fn summing<K: Record, V>(stored: Stored, batches: Vec<Vec<(K, V)>>) -> Result<Outcome, Error>
where
    V: Record + Default + std::ops::Add<Output = V>,
{
    let pipeline = virtual_pipeline();
    pipeline.batches(batches).persistent_aggregate_in("sums", stored, Aggregator::sum());
    try_run(pipeline, options(2))
}

/// What transaction 1 makes of `text` by adding 5, and the new value that it reports.
fn first_transaction(kind: fn(MemoryStore) -> Stored, text: Option<&'static str>) -> Result<(String, i64), Error> {
    let (pipeline, store) = (virtual_pipeline(), MemoryStore::default());
    let planted = store.clone();
    // By now the store has been searched for its highest transaction.
    let pairs = pipeline
        .batches([vec![('k', 5)]])
        .inspect(move |_| text.into_iter().for_each(|text| planted.insert("k", text)));
    let seen =
        Seen::of("seen", pairs.persistent_aggregate_in("sums", kind(store.clone()), Aggregator::sum()).new_values());
    try_run(pipeline, options(1)).map(|_| (store.values()["k"].clone(), seen.all()[0].1))
}

#[test]
fn non_transactional_values() {
    assert_eq!(first_transaction(Stored::non_transactional, None).unwrap(), ("5".into(), 5));
    assert_eq!(first_transaction(Stored::non_transactional, Some("10")).unwrap(), ("15".into(), 15));
}

#[test]
fn transactional_values() {
    let after = |text| first_transaction(Stored::transactional, text).unwrap();
    assert_eq!(after(None), ("[1,5]".into(), 5));
    assert_eq!(after(Some("[0,10]")), ("[1,15]".into(), 15));
    assert_eq!(after(Some("[1,10]")), ("[1,10]".into(), 10));
    assert_eq!(after(Some("[2,10]")), ("[1,15]".into(), 15));
}

#[test]
fn opaque_values() {
    let after = |text| first_transaction(Stored::opaque, text);
    assert_eq!(after(None).unwrap(), ("[1,5,null]".into(), 5));
    assert_eq!(after(Some("[0,10,3]")).unwrap(), ("[1,15,10]".into(), 15));
    assert_eq!(after(Some("[1,10,3]")).unwrap(), ("[1,8,3]".into(), 8));
    assert_eq!(after(Some("[1,10,null]")).unwrap(), ("[1,5,null]".into(), 5));
    assert_says(after(Some("[2,10,3]")), "something else writes to the store");
}

#[test]
fn numbers_are_written_as_java_does_and_decimals_stay_exact() {
    let store = holding(&[("a", "[7,1.23456789E7,null]")]);
    let doubles = vec![vec![('a', 0.1), ('b', 100.0), ('c', 1e-4), ('d', 1.0)], vec![('d', f64::INFINITY)]];
    assert_eq!(summing(Stored::opaque(store.clone()), doubles).unwrap().ledger.bad, 1);
    assert_eq!(contents(&store), "a=[8,1.2345679E7,1.23456789E7] b=[8,100.0,null] c=[8,1.0E-4,null] d=[8,1.0,null]");

    let store = holding(&[("a", "[1,12345678901234567890.10]"), ("b", "[1,3]")]);
    let cents: Decimal = "0.20".parse().unwrap();
    summing(Stored::transactional(store.clone()), vec![vec![('a', cents), ('b', cents)]]).unwrap();
    assert_eq!(contents(&store), "a=[2,12345678901234567890.30] b=[2,3.20]");
}

#[test]
fn any_type_is_stored_as_json_and_read_back() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Visits {
        path: String,
        by_hour: BTreeMap<i32, Decimal>,
        last: Option<Result<(), u8>>,
    }
    let (pipeline, store) = (virtual_pipeline(), MemoryStore::default());
    let visit = Aggregator::reducer(Visits::default(), |visits, &hour: &i32| {
        visits.path += "/杭州";
        *visits.by_hour.entry(hour).or_default() += "1.50".parse().unwrap();
        visits.last = Some(visits.last.map_or(Ok(()), |_| Err(1)));
    });
    let visits = pipeline.batches([vec![(('a', 1), -9)], vec![(('a', 1), -9), (('a', 1), 10)]]);
    visits.persistent_aggregate_in("visits", Stored::non_transactional(store.clone()), visit);
    try_run(pipeline, options(2)).unwrap();
    assert_eq!(
        contents(&store),
        r#"["a","1"]={"path":"\/杭州\/杭州\/杭州","by_hour":{"-9":3.00,"10":1.50},"last":{"Err":1}}"#
    );
}

#[test]
fn keys_that_the_layout_joins_share_their_value() {
    let store = Watched::default();
    let key = |first: &str, second: Option<&str>| (first.to_owned(), second.map(String::from));
    let batch = vec![(key("a", Some("bc")), 1), (key("ab", Some("c")), 2), (key("x", None), 4)];
    summing(Stored::opaque(store.clone()), vec![batch.clone(), batch]).unwrap();
    summing(Stored::opaque(store.clone()), vec![vec![((), 9)]]).unwrap();
    assert_eq!(contents(&store.inner), "$GLOBAL$=[3,9,null] abc=[2,6,3] xnull=[2,8,4]");
}

#[test]
fn reads_and_writes_are_batched_and_cached() {
    let puts = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&puts);
    let count_puts = move |_: &mut MemoryStore, _: &Write<'_>| match counted.fetch_add(1, Relaxed) {
        0 => Err(Failure::Passing("restarting".into())),
        _ => Ok(()),
    };
    let store = Watched { before_put: Some(Arc::new(count_puts)), ..Watched::default() };
    summing(Stored::opaque(store.clone()), vec![(0..5000).map(|key| (key, 1)).collect(); 3]).unwrap();
    assert_eq!([&store.gets, &store.keys_got, &puts].map(|count| count.load(Relaxed)), [2, 5000, 1 + 3 * 2]);
    assert!(store.inner.values().values().all(|value| value == "[3,3,2]"));
}

#[test]
fn a_take_over_rolls_back_what_a_failed_attempt_wrote() {
    let left = [("done", "[6,10,4]"), ("again", "[8,25,20]"), ("missing", "[8,35,30]"), ("new", "[8,5,null]")];
    let store = holding(&left);
    let taking_over = || Stored::opaque(store.clone()).take_over_after(7);
    summing(taking_over(), vec![vec![("again".to_owned(), 5)], vec![("missing".to_owned(), 5)]]).unwrap();
    assert_eq!(contents(&store), "again=[9,25,20] done=[6,10,4] missing=[10,35,30]");
    // A later run with the same code must not take its predecessor's values for Storm's.
    summing(taking_over(), vec![vec![("done".to_owned(), 1)]]).unwrap();
    assert_eq!(contents(&store), "again=[9,25,20] done=[11,11,10] missing=[10,35,30]");
}

#[test]
fn a_store_that_does_not_fit_is_refused_and_left_alone() {
    let refused = |text, stored: fn(MemoryStore) -> Stored, complaint| {
        let store = holding(&[("a", text)]);
        assert_says(summing(stored(store.clone()), vec![vec![('b', 1)]]), complaint);
        assert_eq!(contents(&store), format!("a={text}"));
    };
    refused("[3,1]", Stored::opaque, "holds [3,1] for the key \"a\", but it is not an opaque value");
    refused("[3,1,null]", Stored::transactional, "not a transactional value");
    refused("[3,1]", Stored::non_transactional, "invalid type: sequence");
    refused("[3,1.5,null]", Stored::opaque, "invalid type: floating point");
    refused("[3,1]", |store| Stored::transactional(store).take_over_after(2), "cannot be rolled back");
    refused("[9,1,null]", |store| Stored::opaque(store).take_over_after(2), "too early");
}

#[test]
fn a_stale_process_cannot_write() {
    let (store, [old, new]) = (MemoryStore::default(), [(); 2].map(|()| TempDir::new().unwrap()));
    let counting = || {
        let pipeline = live_pipeline();
        let (sender, keys) = pipeline.queue::<(char, ())>("keys");
        keys.persistent_aggregate_in("counts", Stored::non_transactional(store.clone()), Aggregator::count());
        (sender, pipeline)
    };
    let start_in = |folder: &TempDir| {
        let (sender, pipeline) = counting();
        (sender, start(pipeline, checkpointed(folder.path(), 1)))
    };
    let (to_stale, stale) = start_in(&old);
    to_stale.send(vec![('a', ())]).unwrap();
    wait_for("the first count", || (contents(&store) == "a=1").then_some(()));
    let (to_newer, newer) = start_in(&new);
    to_newer.send(vec![('a', ()); 10]).unwrap();
    stop(newer);
    to_stale.send(vec![('a', ())]).unwrap();
    assert_says(stale.wait(), "has taken over the store");
    assert_says(try_run(counting().1, checkpointed(old.path(), 1)), "has taken over the store");
    assert_eq!(contents(&store), "a=11");
}

#[test]
fn stored_and_static_state_are_looked_up() {
    let found = results_with(&[&[('a', 1)], &[('a', 2), ('b', 5)]], sorted, |pipeline, pairs| {
        let sums =
            pairs.persistent_aggregate_in("sums", Stored::opaque(holding(&[("a", "[4,10,0]")])), Aggregator::sum());
        let names =
            pipeline.static_state::<char, String>("names", Stored::non_transactional(holding(&[("b", "\"Bo\"")])));
        pairs.look_up(sums).look_up(names).map(|(key, ((_, sum), name))| (key, sum, name))
    });
    assert_eq!(found, [vec![('a', Some(11), None)], vec![('a', Some(13), None), ('b', Some(5), Some("Bo".into()))]]);

    let (pipeline, store) = (Pipeline::new("test", SECOND), holding(&[("a", "1")]));
    let prices = pipeline.static_state::<String, i64>("prices", Stored::non_transactional(store.clone())).reader();
    pipeline.query("price", move |request| prices.get(request, [request.args()]));
    let job = start(pipeline, options(1));
    assert_eq!(call(&job.handle(), "price", "a").unwrap(), r#"[["a",1]]"#);
    store.insert("a", "2");
    assert_eq!(call(&job.handle(), "price", "a").unwrap(), r#"[["a",2]]"#);
    store.insert("a", "two");
    assert!(matches!(call(&job.handle(), "price", "a"), Err(QueryError::Invalid(why)) if why.contains("holds two")));
    stop(job);
}
