//! Named tokens and browser sessions. The store holds their digests for all gateways, and each gateway checks
//! credentials against its own copy, so that they go on working while the store is away.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use downpour_cluster::store::{self, Condition, Store, StoreError, Write};
use downpour_engine::time::now;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::secret::new_secret;
use super::{Caller, Digest, Role};
use crate::wire::Refusal;

/// Has a key for each token's name.
pub const TOKENS: &str = "tokens";
/// Has a key for each session's digest.
pub const SESSIONS: &str = "sessions";
/// Of all that this module's parent stores.
const VERSION: u32 = 1;

pub const SESSION_TIME: Duration = Duration::from_secs(12 * 3600);
/// For one credential. Another login ends the oldest.
const SESSIONS_MAX: usize = 32;
const TOKENS_MAX: usize = 1000;
const NAME_LENGTH_MAX: usize = 64;

/// A named token, without its secret. Times are in epoch milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// Owns the jobs that it submits, and stands in the audit log.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// When it was made.
    pub created_at: i64,
    /// By whom.
    pub created_by: String,
    /// When it stops working, if ever.
    pub expires_at: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct StoredToken {
    sha256: Digest,
    #[serde(flatten)]
    token: Token,
}

/// What a caller has proved. It is looked up anew for each request, so that revoking a token ends all that rests on it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Proof {
    Token(Digest),
    Principal(String),
}

#[derive(Serialize, Deserialize)]
struct Session {
    sha256: Digest,
    proof: Proof,
    expires_at: i64,
    /// The store did not take it, so only this gateway knows it.
    #[serde(skip)]
    is_local: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: VERSION, value }).expect("plain data serializes")
}

/// `None` for what a later release wrote: a token of its may have a restriction that this one would miss.
pub fn decode<T: DeserializeOwned>(entry: &store::Entry) -> Option<T> {
    let read = serde_json::from_slice::<Versioned<T>>(&entry.value).ok();
    read.filter(|read| read.version == VERSION).map(|read| read.value)
}

pub struct Keyring {
    store: Option<Arc<dyn Store>>,
    tokens: RwLock<HashMap<Digest, Token>>,
    sessions: RwLock<HashMap<Digest, Session>>,
    /// When the last refresh began. It is held during each use of the store, so that no older listing undoes a change.
    turn: Mutex<Option<Instant>>,
    is_store_away: AtomicBool,
}

impl Keyring {
    pub fn new(store: Option<Arc<dyn Store>>) -> Self {
        let (tokens, sessions) = Default::default();
        Self { store, tokens, sessions, turn: Mutex::new(None), is_store_away: AtomicBool::new(false) }
    }

    /// Whether a refresh is likely to be of use, and quick.
    pub fn can_refresh(&self) -> bool {
        self.store.is_some() && !self.is_store_away.load(Relaxed)
    }

    /// Makes the copy as new as the store was at this call. Callers that wait together share one listing.
    pub fn refresh(&self) -> store::Result<()> {
        let (asked, Some(store)) = (Instant::now(), &self.store) else { return Ok(()) };
        let was_away = self.is_store_away.load(Relaxed);
        let mut began = self.turn.lock();
        let is_away = self.is_store_away.load(Relaxed);
        if is_away && !was_away {
            return Err(StoreError::Unavailable(format!("the store {} does not answer", store.location())));
        }
        if !is_away && began.is_some_and(|began| began > asked) {
            return Ok(());
        }
        *began = Some(Instant::now());
        let listed = store.list(TOKENS).and_then(|tokens| Ok((tokens, store.list(SESSIONS)?)));
        self.is_store_away.store(listed.is_err(), Relaxed);
        let (tokens, sessions) = listed?;
        let tokens = tokens.iter().filter_map(decode).map(|StoredToken { sha256, token }| (sha256, token));
        *self.tokens.write() = tokens.collect();
        let mut known = self.sessions.write();
        known.retain(|_, session| session.is_local);
        known.extend(sessions.iter().filter_map(decode).map(|session: Session| (session.sha256.clone(), session)));
        Ok(())
    }

    pub fn holder(&self, digest: &Digest) -> Option<Caller> {
        let tokens = self.tokens.read();
        let token = tokens.get(digest).filter(|token| token.expires_at.is_none_or(|end| now() < end))?;
        Some(Caller { name: token.name.clone(), role: token.role })
    }

    pub fn tokens(&self) -> Result<Vec<Token>, Refusal> {
        self.refresh().map_err(unavailable)?;
        let mut tokens: Vec<_> = self.tokens.read().values().cloned().collect();
        tokens.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(tokens)
    }

    /// Gives the secret, which is kept nowhere.
    pub fn add(&self, token: Token) -> Result<String, Refusal> {
        let (store, key) = (self.store()?, token_key(&token.name)?);
        let conflict = |message: String| Refusal::new(StatusCode::CONFLICT, message);
        if self.tokens()?.len() >= TOKENS_MAX {
            return Err(conflict(format!("there are {TOKENS_MAX} tokens, which is the limit; revoke one")));
        }
        let (secret, _turn) = (new_secret(), self.turn.lock());
        let stored = StoredToken { sha256: Digest::of(&secret), token };
        let put = Write::Put(key.clone(), encode(&stored).into());
        if !store.transact(&[Condition::Absent(key)], &[put]).map_err(unavailable)? {
            return Err(conflict(format!("there is a token \"{}\" already; revoke it first", stored.token.name)));
        }
        self.tokens.write().insert(stored.sha256, stored.token);
        Ok(secret)
    }

    pub fn revoke(&self, name: &str) -> Result<(), Refusal> {
        let (store, key, _turn) = (self.store()?, token_key(name)?, self.turn.lock());
        if store.get(&key).map_err(unavailable)?.is_none() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no token \"{name}\"")));
        }
        store.delete(&key).map_err(unavailable)?;
        self.tokens.write().retain(|_, token| token.name != name);
        Ok(())
    }

    pub fn session(&self, digest: &Digest) -> Option<Proof> {
        let sessions = self.sessions.read();
        sessions.get(digest).filter(|session| now() < session.expires_at).map(|session| session.proof.clone())
    }

    /// Gives the new session's secret. It works without the store, as that is when people need to look.
    pub fn begin_session(&self, proof: Proof) -> String {
        let store = self.store.as_ref().filter(|_| self.can_refresh());
        let (secret, _turn) = (new_secret(), store.map(|_| self.turn.lock()));
        let (sha256, expires_at) = (Digest::of(&secret), now() + SESSION_TIME.as_millis() as i64);
        let ended = self.sessions_to_end(&proof);
        let mut session = Session { sha256: sha256.clone(), proof, expires_at, is_local: true };
        let mut writes = vec![Write::Put(session_key(&sha256), encode(&session).into())];
        writes.extend(ended.iter().map(session_key).map(Write::Delete));
        session.is_local = store.is_none_or(|store| store.transact(&[], &writes).is_err());
        let mut sessions = self.sessions.write();
        sessions.retain(|digest, _| !ended.contains(digest));
        sessions.insert(sha256, session);
        secret
    }

    /// Those that must make room for another with this proof, and those that have run out.
    fn sessions_to_end(&self, proof: &Proof) -> Vec<Digest> {
        let sessions = self.sessions.read();
        let (expired, mut own): (Vec<_>, Vec<_>) = sessions.values().partition(|session| session.expires_at <= now());
        own.retain(|session| session.proof == *proof);
        own.sort_by_key(|session| -session.expires_at);
        let ended = own.into_iter().skip(SESSIONS_MAX - 1).chain(expired);
        ended.take(store::TRANSACTION_STEPS_MAX - 1).map(|session| session.sha256.clone()).collect()
    }

    pub fn end_session(&self, digest: &Digest) -> Result<(), Refusal> {
        let _turn = self.turn.lock();
        let ended = self.sessions.write().remove(digest);
        match (&self.store, ended) {
            (Some(store), Some(session)) if !session.is_local => {
                store.delete(&session_key(digest)).map_err(unavailable)
            }
            _ => Ok(()),
        }
    }

    fn store(&self) -> Result<&dyn Store, Refusal> {
        let why = "a job that runs by itself has only one token; named ones need `downpour server` or a cluster";
        self.store.as_deref().ok_or_else(|| Refusal::new(StatusCode::CONFLICT, why))
    }
}

fn session_key(digest: &Digest) -> String {
    format!("{SESSIONS}/{}", digest.0)
}

/// No name has an `@`, so none is a principal's.
fn token_key(name: &str) -> Result<String, Refusal> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if name.len() > NAME_LENGTH_MAX || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) {
        return Err(Refusal::invalid(format!(
            "a token's name starts with a letter or digit, and has at most {NAME_LENGTH_MAX} of these and . _ -"
        )));
    }
    if [Caller::ADMIN, Caller::ANONYMOUS].iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
        return Err(Refusal::invalid(format!(
            "the name \"{name}\" is reserved; to replace the server's own token, remove its file and restart it"
        )));
    }
    Ok(format!("{TOKENS}/{name}"))
}

pub fn unavailable(error: StoreError) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}
