//! Finds the broker that a request is for, and keeps a connection to each that it has asked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest};

use super::connection::Connection;
use super::requests::Request;
use super::{Address, Code, Dialer, Fault, check, text};
use crate::kafka::cluster::REQUEST_TIME;
use crate::kafka::settings::Settings;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const PAUSE_MAX: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq, Eq)]
pub struct Leader {
    pub address: Address,
    /// Rises with each change of leader. -1 from brokers before 2.1.
    pub epoch: i32,
}

/// By partition.
pub type Leaders = Arc<[Option<Leader>]>;

/// Tells a topic from an earlier one of the same name.
pub type TopicId = [u8; 16];

pub struct Topic {
    pub name: String,
    /// Brokers before 2.8 have none.
    pub id: Option<TopicId>,
    pub leaders: Result<Leaders, Fault>,
}

/// The broker that is in charge of a name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Coordinator {
    Group(String),
    Transactions(String),
}

pub struct Client {
    dialer: Arc<Dialer>,
    /// Those that the user named, and then the rest of those that the cluster last named.
    brokers: Vec<Address>,
    named: usize,
    /// Which of them is asked what any can answer.
    turn: usize,
    connections: HashMap<Address, Connection>,
    leaders: HashMap<String, (Leaders, Instant)>,
    coordinators: HashMap<Coordinator, Address>,
}

impl Client {
    pub fn new(dialer: Arc<Dialer>, brokers: Vec<Address>) -> Self {
        let (connections, leaders, coordinators) = Default::default();
        Self { dialer, named: brokers.len(), brokers, turn: 0, connections, leaders, coordinators }
    }

    /// One with connections of its own, for another thread.
    pub fn sibling(&self) -> Self {
        Self { named: self.named, turn: self.turn, ..Self::new(Arc::clone(&self.dialer), self.brokers.clone()) }
    }

    pub fn settings(&self) -> Arc<Settings> {
        Arc::clone(&self.dialer.settings)
    }

    pub fn connection(&mut self, address: &Address) -> Result<&mut Connection, Fault> {
        let known = self.connections.remove(address).filter(Connection::is_usable);
        let connection = known.map_or_else(|| self.dialer.dial(address), Ok)?;
        Ok(self.connections.entry(address.clone()).or_insert(connection))
    }

    /// Has the brokers work on a request each at the same time.
    pub fn ask_each<R: Request>(&mut self, requests: &[(Address, R)]) -> Vec<Result<R::Response, Fault>> {
        let sent = Vec::from_iter(requests.iter().map(|(address, request)| self.connection(address)?.send(request)));
        let receive = |(sent, (address, _)): (Result<(), Fault>, &(Address, R))| {
            sent.and_then(|()| self.connections.get_mut(address).expect("it has sent").receive::<R>())
        };
        sent.into_iter().zip(requests).map(receive).collect()
    }

    /// For a request that may be repeated.
    pub fn ask_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Fault> {
        let mut untried = self.brokers.len();
        loop {
            let address = self.brokers[self.turn % self.brokers.len()].clone();
            let answer = self.connection(&address).and_then(|connection| connection.ask(request));
            untried -= 1;
            self.turn += usize::from(answer.is_err());
            if untried == 0 || !matches!(answer, Err(Fault::Unreachable(_) | Fault::Broken(_))) {
                return answer;
            }
        }
    }

    /// Asks for these topics, or for all.
    pub fn topics(&mut self, names: Option<&[String]>) -> Result<Vec<Topic>, Fault> {
        let named = |name: &String| MetadataRequestTopic::default().with_name(Some(text(name)));
        let request = MetadataRequest::default().with_topics(names.map(|names| names.iter().map(named).collect()));
        let answer = self.ask_any(&request.with_allow_auto_topic_creation(false))?;
        // A broker that has just started knows no broker, and no topic either.
        if answer.brokers.is_empty() {
            return Err(Code::BrokerNotAvailable.into());
        }
        let nodes = answer.brokers.iter().map(|node| (node.node_id.0, address(&node.host, node.port)));
        let nodes: HashMap<i32, Address> = nodes.collect();
        self.learn_brokers(nodes.values());
        let mut topics = Vec::new();
        for topic in answer.topics {
            let name = topic.name.map(|name| name.0.to_string()).unwrap_or_default();
            let leaders = check(topic.error_code).and_then(|()| {
                let mut leaders = vec![None; topic.partitions.len()];
                for partition in &topic.partitions {
                    let address = nodes.get(&partition.leader_id.0).cloned();
                    *leaders.get_mut(partition.partition_index as usize).ok_or(Code::LeaderNotAvailable)? =
                        address.map(|address| Leader { address, epoch: partition.leader_epoch });
                }
                if leaders.is_empty() { Err(Code::LeaderNotAvailable.into()) } else { Ok(Leaders::from(leaders)) }
            });
            self.leaders.extend(leaders.iter().map(|leaders| (name.clone(), (Arc::clone(leaders), Instant::now()))));
            let id = (!topic.topic_id.is_nil()).then(|| topic.topic_id.into_bytes());
            topics.push(Topic { name, id, leaders });
        }
        Ok(topics)
    }

    fn learn_brokers<'a>(&mut self, all: impl Iterator<Item = &'a Address>) {
        let current = self.brokers[self.turn % self.brokers.len()].clone();
        self.brokers.truncate(self.named);
        let mut others = Vec::from_iter(all.filter(|address| !self.brokers.contains(address)).cloned());
        others.sort();
        self.brokers.append(&mut others);
        self.turn = self.brokers.iter().position(|address| *address == current).unwrap_or(0);
        self.connections.retain(|address, _| self.brokers.contains(address));
    }

    /// As they were last seen, if that is recent.
    pub fn leaders(&mut self, topic: &str) -> Result<Leaders, Fault> {
        match self.leaders.get(topic) {
            Some((leaders, seen)) if seen.elapsed() < self.dialer.settings.metadata_age_max => Ok(Arc::clone(leaders)),
            _ => self.topics(Some(&[topic.into()]))?.pop().ok_or(Code::UnknownTopicOrPartition)?.leaders,
        }
    }

    /// Has leaders and coordinators looked up anew, and at another broker, as this one may be out of date.
    pub fn forget(&mut self) {
        self.leaders.clear();
        self.coordinators.clear();
        self.turn += 1;
    }

    /// Repeats an attempt for as long as a move or an election takes. It repeats none that may have had an effect.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let fault = match attempt(self) {
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            };
            if !matches!(fault.code(), Some(Code::ConcurrentTransactions | Code::UnstableOffsetCommit)) {
                self.forget();
            }
            let may_have_moved = pause == FIRST_PAUSE && matches!(fault, Fault::Unreachable(_));
            if !(fault.is_momentary() || may_have_moved) || started.elapsed() >= REQUEST_TIME {
                return Err(fault);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(PAUSE_MAX);
        }
    }

    /// Asks a coordinator, wherever it is by now, until `read` finds its answer good.
    pub fn coordinate<R: Request, T>(
        &mut self,
        coordinator: &Coordinator,
        request: &R,
        read: impl Fn(R::Response) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.retry(|client| {
            let address = client.find(coordinator)?;
            read(client.connection(&address)?.ask(request)?)
        })
    }

    fn find(&mut self, coordinator: &Coordinator) -> Result<Address, Fault> {
        if let Some(known) = self.coordinators.get(coordinator) {
            return Ok(known.clone());
        }
        let (kind, name) = match coordinator {
            Coordinator::Group(name) => (0, name),
            Coordinator::Transactions(name) => (1, name),
        };
        let answer = self.ask_any(&FindCoordinatorRequest::default().with_key_type(kind).with_key(text(name)))?;
        check(answer.error_code).map_err(|fault| fault.with_words(answer.error_message))?;
        Ok(self.coordinators.entry(coordinator.clone()).or_insert(address(&answer.host, answer.port)).clone())
    }
}

fn address(host: &str, port: i32) -> Address {
    Address { host: host.into(), port: port as u16 }
}
