//! Dead letters that are fed back in: each counts once, whenever the job crashes.

use downpour_engine::Job;
use downpour_engine::dead_letter::{self, Correction, Entry, FedBack, FeedError, FeedOptions, Order, Record};
use downpour_engine::job::Durability;

use crate::support::*;

/// A running job that has read one good row, of amount 1, and three bad ones.
fn with_three_letters() -> (Rig, Job) {
    let rig = Rig::default();
    rig.input.add(0, &[[1, 0, 0, 0].into_iter().zip(0..).map(|(amount, time)| Row { time, key: 0, amount }).collect()]);
    let job = rig.start(2);
    rig.wait_for_checkpoint();
    (rig, job)
}

fn listed(rig: &Rig, order: Order<'_>) -> Vec<Entry> {
    let mut entries = Vec::new();
    let keep = |entry| {
        entries.push(entry);
        true
    };
    dead_letter::list(&*rig.disk.storage(), order, keep).unwrap();
    entries
}

fn ids(rig: &Rig) -> Vec<String> {
    listed(rig, Order::OldestFirst).into_iter().map(|entry| entry.id).collect()
}

fn feed(job: &Job, amounts: &[(&str, &str)]) -> Result<FedBack, FeedError> {
    let corrections =
        amounts.iter().map(|&(id, amount)| Correction { id: id.into(), record: Record::Text(amount.into()) });
    job.handle().feed_back(corrections.collect(), &FeedOptions::default(), PATIENCE)
}

#[test]
fn a_correction_counts_once_wherever_the_crash_falls() {
    let (mut random, mut answers) = (fastrand::Rng::with_seed(1), [0, 0]);
    for step in 0.. {
        let (rig, job) = with_three_letters();
        let ids = ids(&rig);
        let amounts = [(&*ids[0], "10"), (&ids[2], "100")];
        rig.disk.crash_after(step / 2, step % 2 == 0);
        let was_accepted = feed(&job, &amounts).is_ok();
        drop(job);
        rig.disk.reboot(&mut random);

        let job = rig.start(1);
        let fed_back = Vec::from_iter(listed(&rig, Order::OldestFirst).iter().map(|entry| entry.fed_back));
        assert_eq!(fed_back, [fed_back[0] || was_accepted, false, fed_back[0]], "at step {step}");
        assert_eq!(rig.read(&job).0, if fed_back[0] { 111 } else { 1 }, "at step {step}");
        let again = feed(&job, &amounts).unwrap();
        assert_eq!((again.already.len(), again.accepted.len()), if fed_back[0] { (2, 0) } else { (0, 2) });
        assert_eq!(rig.read(&job).0, 111, "at step {step}");
        assert_eq!(Vec::from_iter(rig.disk.manifest().sources["orders"].partitions.keys()), ["lane 0"]);
        answers[usize::from(was_accepted)] += 1;
        if answers[1] == 3 {
            break;
        }
    }
    assert!(answers[0] > 5, "{answers:?}");
}

#[test]
fn corrections_that_race_count_once() {
    let (rig, job) = with_three_letters();
    let (ids, handle) = (ids(&rig), job.handle());
    let correction = vec![Correction { id: ids[1].clone(), record: Record::Text("10".into()) }];
    let send = || handle.feed_back(correction.clone(), &FeedOptions::default(), PATIENCE).unwrap().accepted.len();
    let accepted: usize =
        std::thread::scope(|scope| [0; 4].map(|_| scope.spawn(send)).map(|each| each.join().unwrap())).iter().sum();
    assert_eq!((accepted, rig.read(&job).0), (1, 11));
}

#[test]
fn a_correction_that_cannot_be_taken_changes_nothing() {
    let (rig, job) = with_three_letters();
    let ids = ids(&rig);
    let stranger = format!("{}0", ids[0]);
    let outcome = feed(&job, &[(&ids[0], "none"), (&stranger, "5"), (&ids[1], "10"), (&ids[1], "20")]).unwrap();
    let reasons = Vec::from_iter(outcome.refused.iter().map(|refusal| &*refusal.reason));
    let expected = [
        "it still cannot be read: no amount",
        "this job has no dead letter with this id",
        "this id is given more than once",
    ];
    assert_eq!((&outcome.accepted[..], &reasons[..], rig.read(&job).0), (&ids[1..2], &expected[..], 11));
    assert_eq!(feed(&job, &[(&ids[0], "100")]).unwrap().accepted, ids[..1]);

    rig.input.complete();
    let handle = job.handle();
    job.wait().unwrap();
    let late = handle.feed_back(Vec::new(), &FeedOptions::default(), PATIENCE);
    assert!(matches!(late, Err(FeedError::Impossible(why)) if why.contains("ended")), "{late:?}");

    let rig = Rig::default();
    let options = downpour_engine::Options { durability: Durability::None { dead_letters: None }, ..rig.options(1) };
    let unsaved = feed(&Job::start(rig.graph(), options).unwrap(), &[]);
    assert!(matches!(unsaved, Err(FeedError::Impossible(why)) if why.contains("without checkpoints")), "{unsaved:?}");
}

#[test]
fn pages_run_from_the_newest_to_the_oldest() {
    let (rig, _job) = with_three_letters();
    rig.input.add(0, &[vec![Row { time: 9, key: 0, amount: 0 }; 2]]);
    rig.wait_for_checkpoint();
    let mut ids = ids(&rig);
    ids.reverse();
    let after = |id| Vec::from_iter(listed(&rig, Order::NewestFirst(id)).into_iter().map(|entry| entry.id));
    assert_eq!((ids.len(), after(None)), (5, ids.clone()));
    (0..ids.len()).for_each(|index| assert_eq!(after(Some(&ids[index])), ids[index + 1..]));
}

#[test]
fn a_receipt_keeps_its_stored_form() {
    let (rig, job) = with_three_letters();
    let id = ids(&rig).remove(0);
    feed(&job, &[(&id, "10")]).unwrap();
    let [name] = &rig.disk.names("corrections")[..] else { panic!("one receipt") };
    let (stream, number) = name.strip_prefix("corrections/").unwrap().rsplit_once('-').unwrap();
    assert_eq!((number, rig.disk.manifest().sources["orders"].log[stream]), ("1", 1));
    let body = [b"DPCR\x01\0\0\0\x01", &[id.len() as u8][..], id.as_bytes()].concat();
    assert_eq!(rig.disk.objects()[name], [&body[..], &crc32fast::hash(&body).to_le_bytes()].concat());
    assert!(id.starts_with("dl") && id.ends_with(&format!("-0-{:08x}", crc32fast::hash(b"orders1"))), "{id}");
}
