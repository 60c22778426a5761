//! What every store must do. `one` and `other` are two clients of the same empty store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use downpour_cluster::store::Condition::{Absent, At};
use downpour_cluster::store::Write::{Delete, Put};
use downpour_cluster::store::{
    Condition, KEY_BYTES_MAX, Store, StoreError, TRANSACTION_BYTES_MAX, TRANSACTION_STEPS_MAX, Write,
};

use crate::support::{seed, wait_for};

pub fn check(one: &dyn Store, other: &dyn Store) {
    keys_and_values_come_back_as_they_were(one, other);
    a_key_made_anew_is_not_the_old_one(one, other);
    transactions_agree_with_a_model(one, other);
    no_increment_is_lost(one, other);
    watches_see_each_change(one, other, "watched");
    limits_are_the_same_everywhere(one);
}

pub fn value(store: &dyn Store, key: &str) -> Option<Bytes> {
    store.get(key).unwrap().map(|entry| entry.value)
}

fn keys(store: &dyn Store, folder: &str) -> Vec<String> {
    store.list(folder).unwrap().into_iter().map(|entry| entry.key).collect()
}

fn keys_and_values_come_back_as_they_were(one: &dyn Store, other: &dyn Store) {
    assert_eq!((value(one, "odd/a"), keys(one, "odd")), (None, vec![]));
    let odd = ["odd/\0", "odd/%2F", "odd/.", "odd/..", "odd/a b+c&d=e", "odd/zookeeper", "odd/雨🌧"];
    let neighbours = ["odd", "odd.x/a", "odd/deeper/a", "odd0/a"];
    let writes: Vec<_> = odd.iter().rev().chain(&neighbours).map(|&key| Put(key.into(), key.into())).collect();
    assert!(one.transact(&[], &writes).unwrap());
    assert_eq!(keys(other, "odd"), odd);
    assert_eq!(keys(other, "odd/deeper/"), ["odd/deeper/a"]);
    assert_eq!(keys(other, ""), ["odd"]);
    assert!(other.list("odd").unwrap().iter().all(|entry| entry.value == entry.key));
    for bytes in [Bytes::new(), (0..=255).collect()] {
        one.put("odd/bytes", bytes.clone()).unwrap();
        assert_eq!(value(other, "odd/bytes"), Some(bytes));
    }
}

fn a_key_made_anew_is_not_the_old_one(one: &dyn Store, other: &dyn Store) {
    one.put("leaders/a", "same".into()).unwrap();
    let old = one.get("leaders/a").unwrap().unwrap().revision;
    other.delete("leaders/a").unwrap();
    other.put("leaders/a", "same".into()).unwrap();
    assert!(one.get("leaders/a").unwrap().unwrap().revision > old);
    assert!(!one.transact(&[At("leaders/a".into(), old)], &[Put("orders/a".into(), "stale".into())]).unwrap());
    assert!(!one.transact(&[At("leaders/none".into(), 0)], &[]).unwrap());
    assert_eq!(value(other, "orders/a"), None);
}

fn transactions_agree_with_a_model(one: &dyn Store, other: &dyn Store) {
    let mut random = fastrand::Rng::with_seed(seed());
    let mut model = BTreeMap::<String, (Bytes, u64)>::new();
    let all = ["model/a", "model/b", "model/c", "model/d"].map(String::from);
    for step in 0..60 {
        let (writer, reader) = if random.bool() { (one, other) } else { (other, one) };
        let (mut conditions, mut writes, mut should_hold) = (Vec::new(), Vec::<Write>::new(), true);
        for key in &all {
            let revision = model.get(key).map(|(_, revision)| *revision);
            let (right, wrong): (_, [Condition; 2]) = match revision {
                Some(revision) => (At(key.clone(), revision), [Absent(key.clone()), At(key.clone(), revision - 1)]),
                None => (Absent(key.clone()), [At(key.clone(), 1), At(key.clone(), 0)]),
            };
            match random.usize(..20) {
                which @ 0..2 => {
                    conditions.push(wrong[which].clone());
                    should_hold = false;
                }
                2..10 => conditions.push(right),
                _ => {}
            }
            match random.u8(..4) {
                0 => writes.push(Put(key.clone(), step.to_string().into())),
                1 => writes.push(Delete(key.clone())),
                _ => {}
            }
        }
        assert_eq!(writer.transact(&conditions, &writes).unwrap(), should_hold, "{conditions:?} on {model:?}");
        let listed = reader.list("model").unwrap();
        let found: BTreeMap<_, _> =
            listed.into_iter().map(|entry| (entry.key, (entry.value, entry.revision))).collect();
        for write in writes.into_iter().filter(|_| should_hold) {
            match write {
                Put(key, value) => {
                    let revision = found[&key].1;
                    assert!(model.insert(key, (value, revision)).is_none_or(|(_, former)| former < revision));
                }
                Delete(key) => drop(model.remove(&key)),
            }
        }
        assert_eq!(found, model, "after step {step}");
    }
}

/// Adds one to the number in a key.
pub fn increment(store: &dyn Store, key: &str) {
    loop {
        let found = store.get(key).unwrap();
        let count = found.as_ref().map_or(0, |entry| str::from_utf8(&entry.value).unwrap().parse::<u32>().unwrap());
        let write = Put(key.into(), (count + 1).to_string().into());
        if store.transact(&[Condition::unchanged(key, found.as_ref())], &[write]).unwrap() {
            return;
        }
    }
}

fn no_increment_is_lost(one: &dyn Store, other: &dyn Store) {
    std::thread::scope(|threads| {
        for store in [one, one, other, other] {
            threads.spawn(|| (0..10).for_each(|_| increment(store, "counts/race")));
        }
    });
    assert_eq!(value(one, "counts/race").unwrap(), "40");
}

/// The reader reads only when it is woken, as a daemon does.
pub fn watches_see_each_change(writer: &dyn Store, reader: &dyn Store, folder: &str) {
    let (wakes, key) = (Arc::new(AtomicUsize::new(0)), format!("{folder}/a"));
    let counter = wakes.clone();
    let watch = reader.watch(folder, Box::new(move || _ = counter.fetch_add(1, SeqCst)));
    // More changes than could be noticed in time by the wakes that come for no reason.
    let changes = (0..30).map(|step| (step % 3 < 2).then(|| Bytes::from(step.to_string())));
    let mut rounds = changes.map(|change| {
        let before = wakes.load(SeqCst);
        let write = change.clone().map_or(Delete(key.clone()), |value| Put(key.clone(), value));
        assert!(writer.transact(&[], &[write]).unwrap());
        wait_for("a wake", || (wakes.load(SeqCst) > before).then_some(()));
        assert_eq!(value(reader, &key), change);
    });
    wait_for("all changes to be seen", || rounds.next().is_none().then_some(()));
    drop(watch);
    wait_for("the watch to let go", || (Arc::strong_count(&wakes) == 1).then_some(()));
}

fn limits_are_the_same_everywhere(store: &dyn Store) {
    // The worst case: as many steps as may be, with the longest keys that need escaping, and all of the bytes.
    let key = |index: usize| format!("limits/{index:03}{}", "%".repeat(KEY_BYTES_MAX - 10));
    let each = Bytes::from(vec![7; TRANSACTION_BYTES_MAX / TRANSACTION_STEPS_MAX - KEY_BYTES_MAX]);
    let mut writes: Vec<_> = (0..TRANSACTION_STEPS_MAX).map(|index| Put(key(index), each.clone())).collect();
    assert!(store.transact(&[], &writes).unwrap());
    assert_eq!(store.list("limits").unwrap().iter().filter(|entry| entry.value == each).count(), writes.len());

    writes.push(Delete("limits/more".into()));
    let twice = vec![Delete("limits/a".into()), Delete("limits/a".into())];
    let refused = [(writes, "100 steps"), (twice, "twice"), (vec![Delete(key(0) + "%")], "512 bytes")];
    for (writes, why) in refused.into_iter().chain([(vec![Delete("limits//a".into())], "is empty")]) {
        let error = store.transact(&[], &writes).unwrap_err();
        assert!(matches!(&error, StoreError::Refused(text) if text.contains(why)), "{error}");
    }
    let too_much = vec![0; TRANSACTION_BYTES_MAX].into();
    assert_eq!(store.put("a/b", too_much), Err(StoreError::TooLarge(TRANSACTION_BYTES_MAX + 3)));
    assert_eq!((value(store, "a/b"), value(store, "")), (None, None));
}
