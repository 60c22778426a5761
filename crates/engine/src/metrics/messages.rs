//! Keeps what a job tells its user, and follows the outages that it tells of.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Status;
use crate::job::Notify;
use crate::time;

pub(super) const KEPT: usize = 100;
const TEXT_BYTES_MAX: usize = 2000;

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Nothing is wrong.
    Info,
    /// The job copes, for now.
    Warning,
    /// Something has failed.
    Error,
}

impl Level {
    /// The level that a message names with its first word, and the rest of it.
    pub fn of(message: &str) -> (Self, &str) {
        let mut words = [("warning: ", Self::Warning), ("error: ", Self::Error)].into_iter();
        words.find_map(|(word, level)| Some((level, message.strip_prefix(word)?))).unwrap_or((Self::Info, message))
    }
}

/// Something that a job told its user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// When it was last said.
    pub time: i64,
    /// How much it matters.
    pub level: Level,
    /// The id of the operator that said it.
    pub operator: Option<String>,
    /// The worker that said it.
    pub worker: usize,
    /// What was said, cut short if it is long.
    pub text: String,
    /// How often in a row.
    pub count: u64,
}

/// An outside system that cannot be reached, and is being waited for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Outage {
    /// When it was first told of.
    pub since: i64,
    /// What cannot be done, and why.
    pub text: String,
}

const STILL_TRYING: &str = ", and will keep trying: ";

impl Outage {
    /// The message by which a connector tells both the user and the status of an outage. `doing` completes "cannot ...".
    pub fn lasts(doing: &str, cause: &str) -> String {
        format!("warning: cannot {doing}{STILL_TRYING}{cause}")
    }

    /// The message that ends it.
    pub fn is_over(doing: &str) -> String {
        format!("can {doing} again")
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Speaker {
    Job,
    Storage,
    Operator(String),
}

pub(super) struct Messages {
    user: Notify,
    worker: usize,
    latest: Mutex<VecDeque<Message>>,
    /// By who cannot do what.
    outages: Mutex<BTreeMap<(Speaker, String), Outage>>,
}

impl Messages {
    pub fn new(user: Notify, worker: usize) -> Arc<Self> {
        Arc::new(Self { user, worker, latest: Mutex::default(), outages: Mutex::default() })
    }

    pub fn voice(self: &Arc<Self>, speaker: Speaker) -> Notify {
        let messages = Arc::clone(self);
        Arc::new(move |message| messages.say(&speaker, Level::Info, message))
    }

    /// Keeps a message, at `least` or the level that it names, and passes it on.
    pub fn say(&self, speaker: &Speaker, least: Level, message: &str) {
        let (level, text) = Level::of(message);
        self.follow_outage(speaker, text);
        let kept = Message {
            time: time::now(),
            level: level.max(least),
            operator: if let Speaker::Operator(id) = speaker { Some(id.clone()) } else { None },
            worker: self.worker,
            text: shortened(text, TEXT_BYTES_MAX),
            count: 1,
        };
        let mut latest = self.latest.lock();
        let repeated = latest.pop_back_if(|last| (&last.operator, &last.text) == (&kept.operator, &kept.text));
        if latest.len() == KEPT {
            // Chatter must not push the errors out.
            let least_needed = latest.iter().take(KEPT / 2).position(|message| message.level == Level::Info);
            latest.remove(least_needed.unwrap_or(0));
        }
        latest.push_back(Message { count: 1 + repeated.map_or(0, |last| last.count), ..kept });
        drop(latest);
        (self.user)(message);
    }

    fn follow_outage(&self, speaker: &Speaker, text: &str) {
        if let Some((doing, cause)) = text.strip_prefix("cannot ").and_then(|rest| rest.split_once(STILL_TRYING)) {
            let new = Outage { since: time::now(), text: String::new() };
            self.outages.lock().entry((speaker.clone(), doing.into())).or_insert(new).text =
                shortened(&format!("cannot {doing}: {cause}"), TEXT_BYTES_MAX);
        } else if let Some(doing) = text.strip_prefix("can ").and_then(|rest| rest.strip_suffix(" again")) {
            self.outages.lock().remove(&(speaker.clone(), doing.into()));
        }
    }

    pub fn add_to(&self, status: &mut Status) {
        status.messages = self.latest.lock().clone().into();
        for ((speaker, _), outage) in self.outages.lock().iter() {
            let place = match speaker {
                Speaker::Operator(id) => {
                    status.operators.iter_mut().find(|operator| operator.id == *id).map(|found| &mut found.outage)
                }
                Speaker::Storage => Some(&mut status.storage_outage),
                Speaker::Job => None,
            };
            place.into_iter().for_each(|place| *place = super::merge::least(place.take(), Some(outage.clone())));
        }
    }
}

/// At most `bytes_max` bytes of a text, and a mark if there was more.
pub(crate) fn shortened(text: &str, bytes_max: usize) -> String {
    if text.len() <= bytes_max { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes_max)]) }
}
