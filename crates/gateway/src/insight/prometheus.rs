//! The metrics, worked out from the jobs' statuses at each scrape.

use std::fmt;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use downpour_cluster::{ClusterInfo, JobInfo};
use downpour_engine::metrics::{Kind, Latency, Ledger, OperatorStatus, PartitionStatus, Stage, Status, Unit};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{Look, Rates, Severity, Why};
use crate::served::Served;
use crate::wire::Refusal;

/// So many jobs are asked at once.
const ASKED_AT_ONCE: usize = 16;
/// Prometheus keeps the label `job` for itself.
const JOB: &str = "job_name";

pub async fn scrape(State(served): State<Served>) -> Result<impl IntoResponse, Refusal> {
    let text = served.blocking(|served| {
        let mut registry = Registry::with_prefix("downpour");
        registry.register_collector(Box::new(Scrape::take(served)));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a string can be written to");
        Ok(text)
    });
    Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text.await?))
}

#[derive(Debug)]
struct Job {
    info: JobInfo,
    /// Only if every worker answered: a sum over fewer would pass for a counter's reset.
    look: Option<Look>,
    why: Why,
}

#[derive(Debug)]
struct Scrape {
    jobs: Vec<Job>,
    cluster: Option<ClusterInfo>,
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

/// A metric's name without the prefix, its help, and its type.
struct Family(&'static str, &'static str, MetricType);

const fn counter(name: &'static str, help: &'static str) -> Family {
    Family(name, help, MetricType::Counter)
}

const fn gauge(name: &'static str, help: &'static str) -> Family {
    Family(name, help, MetricType::Gauge)
}

impl Family {
    fn write<'a>(
        &self,
        out: &mut DescriptorEncoder,
        samples: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) -> fmt::Result {
        let mut family = out.encode_descriptor(self.0, self.1, None, self.2)?;
        samples.into_iter().try_for_each(|(labels, value)| match self.2 {
            MetricType::Counter => family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, f64>(&value, None),
            _ => family.encode_family(&labels)?.encode_gauge(&value),
        })
    }
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

fn flag(is_set: bool) -> f64 {
    u8::from(is_set).into()
}

fn newest_done(status: &Status) -> Option<&downpour_engine::metrics::CheckpointStatus> {
    status.checkpoints.iter().rfind(|checkpoint| checkpoint.stage == Stage::Done)
}

type OfJob = fn(&Status) -> Option<f64>;

const OF_JOBS: [(Family, OfJob); 9] = [
    (gauge("job_paused", "Whether the job is paused."), |job| Some(flag(job.paused))),
    (gauge("job_threads", "Threads, over all workers."), |job| Some(job.threads as f64)),
    (gauge("job_start_time_seconds", "When its newest worker started."), |job| Some(job.started_at as f64 / 1e3)),
    (gauge("job_event_time_seconds", "The event clock."), |job| Some(job.event_time? as f64 / 1e3)),
    (counter("checkpoints", "Checkpoints that became durable."), |job| Some(job.checkpoints_done as f64)),
    (gauge("checkpoint_duration_seconds", "From the newest checkpoint's cut until it was durable."), |job| {
        Some(newest_done(job)?.duration_ms as f64 / 1e3)
    }),
    (gauge("checkpoint_size_bytes", "The changes of state in the newest checkpoint."), |job| {
        Some(newest_done(job)?.bytes as f64)
    }),
    (gauge("checkpoint_pending_seconds", "The age of the checkpoint that is under way, or 0."), |job| {
        let pending = job.checkpoints.iter().find(|checkpoint| checkpoint.stage != Stage::Done);
        Some(pending.map_or(0., |checkpoint| checkpoint.duration_ms as f64 / 1e3))
    }),
    (gauge("checkpoint_storage_outage", "Whether checkpoint storage cannot be reached."), |job| {
        Some(flag(job.storage_outage.is_some()))
    }),
];

type OfOperator = fn(&OperatorStatus, &Rates) -> Option<f64>;

const OF_OPERATORS: [(Family, OfOperator); 12] = [
    (counter("operator_rows_in", "Rows taken."), |node, _| Some(node.rows_in as f64)),
    (counter("operator_rows_out", "Rows sent on."), |node, _| Some(node.rows_out as f64)),
    (counter("operator_busy_seconds", "Time spent, over all threads."), |node, _| Some(seconds(node.busy_nanos))),
    (counter("operator_blocked_seconds", "Time for which what follows held it back."), |node, _| {
        matches!(node.kind, Kind::Source | Kind::Spout | Kind::Bolt).then(|| seconds(node.blocked_nanos))
    }),
    (gauge("operator_busy_ratio", "The share of the last 5 s that its busiest thread spent in it."), |_, rates| {
        Some(rates.busy)
    }),
    (
        gauge("operator_skew_ratio", "The most rows that a thread took in the last 5 s, over the mean."),
        |node, rates| node.keyed.then_some(rates.skew),
    ),
    (gauge("operator_state_bytes", "Memory held by its state."), |node, _| {
        (node.kind == Kind::Operator).then_some(node.state_bytes as f64)
    }),
    (gauge("operator_queued_rows", "Rows that wait for an output or a bolt."), |node, _| {
        matches!(node.kind, Kind::Sink | Kind::Bolt).then_some(node.queued_rows as f64)
    }),
    (gauge("operator_outage", "Whether its outside system cannot be reached."), |node, _| {
        matches!(node.kind, Kind::Source | Kind::Call | Kind::Sink).then(|| flag(node.outage.is_some()))
    }),
    (counter("tuples_acked", "Tuples acked."), |node, _| Some(node.tuples?.acked as f64)),
    (counter("tuples_failed", "Tuples that failed or timed out."), |node, _| Some(node.tuples?.failed as f64)),
    (counter("tuple_latency_seconds", "The time that the acked tuples took."), |node, _| {
        Some(seconds(node.tuples?.latency_nanos))
    }),
];

type OfPartition = fn(&PartitionStatus) -> Option<f64>;

/// Connections have no lag, and are left out: each would be a new series.
const OF_PARTITIONS: [(Family, OfPartition); 3] = [
    (gauge("partition_lag_bytes", "What is left of a file."), |partition| {
        partition.lag.filter(|_| partition.unit == Some(Unit::Bytes)).map(|lag| lag as f64)
    }),
    (gauge("partition_lag_messages", "What is left of a topic's partition."), |partition| {
        partition.lag.filter(|_| partition.unit == Some(Unit::Messages)).map(|lag| lag as f64)
    }),
    (gauge("partition_silent_seconds", "Since it last gave a record."), |partition| {
        partition.lag.map(|_| partition.silent_ms as f64 / 1e3)
    }),
];

impl Scrape {
    /// A store that is away leaves no jobs, and shows in `cluster_store_up`.
    fn take(served: &Served) -> Self {
        let examined = |info: &JobInfo| {
            let (look, why) = super::examine(served, info);
            Job { info: info.clone(), look, why }
        };
        let mut jobs = Vec::new();
        for some in served.backend.jobs().unwrap_or_default().chunks(ASKED_AT_ONCE) {
            std::thread::scope(|scope| {
                let others = Vec::from_iter(some[1..].iter().map(|info| scope.spawn(move || examined(info))));
                jobs.push(examined(&some[0]));
                jobs.extend(others.into_iter().filter_map(|other| other.join().ok()));
            });
        }
        Self { jobs, cluster: served.backend.local().is_none().then(|| served.backend.overview().cluster) }
    }

    fn looks(&self) -> impl Iterator<Item = (&str, &Look)> {
        self.jobs.iter().filter_map(|job| Some((&*job.info.name, job.look.as_ref()?)))
    }

    fn write_jobs(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let each = |value: fn(&Job) -> f64| self.jobs.iter().map(move |job| (vec![(JOB, &*job.info.name)], value(job)));
        gauge("job_up", "Whether all of the job's workers answer.").write(out, each(|job| flag(job.look.is_some())))?;
        gauge("job_workers", "The workers that it has.").write(out, each(|job| job.info.workers.len() as f64))?;
        counter("job_worker_restarts", "Restarts of its workers since it was last assigned.")
            .write(out, each(|job| job.info.workers.iter().map(|worker| f64::from(worker.restarts)).sum()))?;
        let causes = Vec::from_iter(self.jobs.iter().map(|job| job.why.cause.name()));
        let conditions = self.jobs.iter().zip(&causes).map(|(job, cause)| {
            let severity = match job.why.severity {
                Severity::Ok => "ok",
                Severity::Info => "info",
                Severity::Warning => "warning",
                Severity::Error => "error",
            };
            (vec![(JOB, &*job.info.name), ("cause", cause), ("severity", severity)], 1.)
        });
        gauge("job_condition", "1, with the cause that `downpour why` gives.").write(out, conditions)?;
        let records = self.looks().flat_map(|(job, look)| {
            let Ledger { read, filtered, late, bad, written } = look.status.ledger;
            let counts = [("read", read), ("filtered", filtered), ("late", late), ("bad", bad), ("written", written)];
            counts.map(|(outcome, count)| (vec![(JOB, job), ("outcome", outcome)], count as f64))
        });
        counter("records", "Records, by what became of them.").write(out, records)?;
        OF_JOBS.iter().try_for_each(|(family, value)| {
            family.write(out, self.looks().filter_map(|(job, look)| Some((vec![(JOB, job)], value(&look.status)?))))
        })
    }

    fn write_parts(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        for (family, value) in &OF_OPERATORS {
            let operators = self.looks().flat_map(|(job, look)| look.operators().map(move |found| (job, found)));
            let samples = operators.filter_map(|(job, (operator, rates))| {
                Some((vec![(JOB, job), ("operator", &operator.id)], value(operator, rates)?))
            });
            family.write(out, samples)?;
        }
        for (family, value) in &OF_PARTITIONS {
            let partitions =
                self.looks().flat_map(|(job, look)| look.status.partitions.iter().map(move |each| (job, each)));
            let samples = partitions.filter_map(|(job, partition)| {
                Some((vec![(JOB, job), ("input", &partition.input), ("partition", &partition.name)], value(partition)?))
            });
            family.write(out, samples)?;
        }
        Ok(())
    }

    fn write_latency(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let help = "From a source's handing records over until they have passed every operator.";
        let mut family = out.encode_descriptor("latency_seconds", help, None, MetricType::Histogram)?;
        self.looks().try_for_each(|(job, look)| {
            let Latency { counts, sum_nanos } = look.status.latency;
            let bounds = Latency::BOUNDS_MS.into_iter().map(|bound| bound / 1e3).chain([f64::INFINITY]);
            let (labels, buckets) = ([(JOB, job)], Vec::from_iter(bounds.zip(counts)));
            let mut series = family.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(seconds(sum_nanos), counts.iter().sum(), &buckets, None)
        })
    }

    fn write_cluster(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let one = |value: fn(&ClusterInfo) -> usize| self.cluster.iter().map(move |all| (vec![], value(all) as f64));
        gauge("cluster_store_up", "Whether this nimbus reaches the store.")
            .write(out, one(|cluster| cluster.store.error.is_none().into()))?;
        gauge("cluster_leaders", "Nimbuses that lead: 1, unless something is wrong.")
            .write(out, one(|cluster| cluster.nimbuses.iter().filter(|nimbus| nimbus.leader).count()))?;
        let supervisors = || self.cluster.iter().flat_map(|cluster| &cluster.supervisors);
        gauge("supervisor_up", "Whether the leader hears from the supervisor.")
            .write(out, supervisors().map(|host| (vec![("supervisor", &*host.id)], flag(host.alive))))?;
        let slots = supervisors().filter(|host| host.alive).flat_map(|host| {
            let counts = [("used", host.used), ("free", host.slots.saturating_sub(host.used))];
            counts.map(|(state, count)| (vec![("supervisor", &*host.id), ("state", state)], count as f64))
        });
        gauge("supervisor_slots", "Slots for workers.").write(out, slots)
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let version = [(vec![("version", env!("CARGO_PKG_VERSION"))], 1.)];
        gauge("build_info", "1, with the release of the process that answers.").write(&mut encoder, version)?;
        let parts = [Self::write_jobs, Self::write_parts, Self::write_latency, Self::write_cluster];
        parts.iter().try_for_each(|write| write(self, &mut encoder))
    }
}
