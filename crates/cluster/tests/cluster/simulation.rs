//! Random requests, faults and lost writes. The leader must stay sound throughout, and heal all once they stop.

use std::collections::{BTreeMap, BTreeSet};

use downpour_cluster::model::Job;
use downpour_cluster::nimbus::Health;

use crate::world::{BROKEN, World, job, lost};

const SEEDS: u64 = 60;
const STEPS: usize = 300;

fn disturb(world: &mut World, random: &mut fastrand::Rng) {
    let (host, workers) = (random.usize(..world.hosts.len()), random.usize(1..=4));
    let chosen = (!world.jobs.is_empty()).then(|| random.usize(..world.jobs.len()));
    let is_idle = |job: &Job| job.next.is_none() && job.former.is_none() && job.kill_at.is_none();
    match (random.u8(..24), chosen) {
        (0, _) if world.jobs.len() < 5 => world.submit(job(&format!("job{}", world.now), workers)),
        (1, Some(index)) if random.bool() => world.jobs[index].kill_at = Some(world.now + random.u64(..20)),
        (2 | 3, Some(index)) if is_idle(&world.jobs[index]) => {
            let hash = if random.bool() { BROKEN.into() } else { format!("edit{}", world.now) };
            world.propose(index, &hash, workers, random.bool());
        }
        (4, _) => world.hosts[host].health = lost(),
        (5, _) => world.hosts[host].health = Health::Lost { answering: (0..3).collect() },
        (6, _) => world.hosts[host].health = Health::Doubted,
        (7..=11, _) => world.hosts[host].health = Health::Alive,
        (12, _) => world.sick = [world.hosts[host].host.id.clone()].into(),
        (13, _) => world.sick.clear(),
        (14, _) => world.now += random.u64(..200_000),
        _ => {}
    }
}

fn assert_sound(before: &BTreeMap<String, Job>, world: &World) {
    let mut taken = BTreeSet::new();
    for job in &world.jobs {
        assert!(job.placements().iter().all(|at| taken.insert((&at.supervisor, at.slot))), "a slot is given twice");
        assert!(job.placements().len() <= job.version.workers);
        let old = &before[&job.name];
        if job.assignment.is_some() && (job.assignment != old.assignment || job.version != old.version) {
            assert!(job.term > old.term, "workers could not tell the new orders from the old");
        }
        for placement in job.placements().iter().filter(|placement| !old.placements().contains(placement)) {
            let host = world.hosts.iter().find(|observed| observed.host.id == placement.supervisor).unwrap();
            assert_eq!(host.health, Health::Alive);
        }
    }
    let is_left = |name: &String| world.jobs.iter().any(|job| job.name == *name);
    assert!(before.iter().all(|(name, job)| is_left(name) || job.kill_at.is_some()), "a job has vanished");
}

#[test]
fn the_leader_stays_sound_and_heals_everything() {
    let first = std::env::var("DOWNPOUR_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    for seed in first..first + SEEDS {
        println!("DOWNPOUR_TEST_SEED={seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let slots: Vec<_> = (0..random.usize(1..=5)).map(|_| random.usize(1..=3)).collect();
        let mut world = World::with_slots(&slots);
        for _ in 0..STEPS {
            disturb(&mut world, &mut random);
            let before = world.jobs.iter().map(|job| (job.name.clone(), job.clone())).collect();
            world.decide_some(|| random.u8(..4) > 0);
            assert_sound(&before, &world);
            (0..slots.len()).filter(|_| random.bool()).for_each(|host| world.obey(host));
        }

        world.hosts.iter_mut().for_each(|observed| observed.health = Health::Alive);
        world.sick.clear();
        world.settle();
        world.now += 1_000_000;
        world.settle();
        let used: usize = world.jobs.iter().map(|job| job.placements().len()).sum();
        for job in &world.jobs {
            assert!(job.kill_at.is_none() && job.next.is_none() && job.fetchers.is_empty());
            assert!(job.former.is_none() || job.assignment.is_none());
            // A version that came while the job had no slot had no trial, as nothing ran that it could have harmed.
            if job.version.artifact.hash != BROKEN {
                let is_whole = job.placements().len() == job.version.workers;
                assert!(is_whole || used == slots.iter().sum::<usize>(), "a job lacks a slot that is free");
                assert_eq!(job.problem.is_none(), is_whole);
            }
        }
    }
}
