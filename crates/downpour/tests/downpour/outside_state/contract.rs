//! What every store must do.

use downpour::engine::time::now;
use downpour::stream::store::{self, KEYS_AT_ONCE_MAX, Store, Write};

use super::{Place, Values};
use crate::redis::destination::Redis;
use crate::sql::database::{Database, Product};

fn scan(store: &mut dyn Store) -> Values {
    let mut found = Values::new();
    store.scan(&mut |key, value| _ = found.insert(key.into(), value.into())).unwrap();
    found
}

fn check([mut first, mut second]: [Box<dyn Store>; 2]) {
    first.open().unwrap();
    second.open().unwrap();
    assert_eq!(first.owner().unwrap(), None);
    assert!(first.claim(None, "one").unwrap());
    assert!(!second.claim(None, "two").unwrap() && !second.claim(Some("other"), "two").unwrap());

    let (layout, long) = (first.key_layout(), "é".repeat(6000));
    let awkward =
        ["", "a", "A", "a ", "a*", "'; --", "a\0b", "杭州😀", "downpour_owner_of_this_column", &long, &long[2..]];
    let keys =
        awkward.map(String::from).into_iter().chain((awkward.len()..KEYS_AT_ONCE_MAX).map(|key| key.to_string()));
    let keys: Vec<String> = keys.map(|key| layout(&[key])).collect();
    let mut entries: Vec<_> =
        keys.iter().enumerate().map(|(at, key)| (key.clone(), Some(format!("[{at},\"值\"]")))).collect();
    let version = now() - 1000;
    assert!(first.put(&Write { owner: "one", version, entries: &entries }).unwrap());

    assert!(second.claim(Some("one"), "two").unwrap());
    (entries[1].1, entries[2].1) = (None, Some("7".into()));
    assert!(second.put(&Write { owner: "two", version: version + 1, entries: &entries[..3] }).unwrap());
    let stale = [(keys[2].clone(), Some("0".into()))];
    assert!(!first.put(&Write { owner: "one", version: version + 2, entries: &stale }).unwrap());

    assert_eq!(first.owner().unwrap().as_deref(), Some("two"));
    assert!(second.get(&keys[..600]).unwrap().iter().eq(entries[..600].iter().map(|entry| &entry.1)));
    assert!(scan(&mut *second) == entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect());
}

fn check_at(place: &dyn Place) {
    place.create("contract", &Values::new());
    check([place.store("contract"), place.store("contract")]);
}

#[test]
fn redis() {
    let redis = Redis::new();
    check_at(&redis);
    let strings = |prefix| store::redis([("url", &*redis.url()), ("prefix", prefix), ("expireAfter", "1h")]).unwrap();
    redis.ask("SET 表x:foreign 1");
    check([strings("表[x]:"), strings("表[x]:")]);
    assert!(redis.ask("TTL 表[x]:A").parse::<u32>().unwrap() > 3000);
    let error = strings("").get(&["contract".into()]).unwrap_err();
    assert!(format!("{error:?}").contains("WRONGTYPE"), "{error:?}");
}

#[test]
fn hbase() {
    check_at(&*crate::hbase::SHARED.read());
}

#[test]
fn sql() {
    for product in [Product::Postgres, Product::MariaDb, Product::Sqlite] {
        check_at(&Database::shared(product));
    }
}
