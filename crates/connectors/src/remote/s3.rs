//! S3 and the servers that speak its protocol.
//!
//! Requests go to the endpoint alone: no proxy is used and no redirect followed, and the client's own search for
//! credentials, which ends at the instance metadata address, runs only with `credentials = "instance"`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use downpour_engine::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::{
    Attribute, Attributes, ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload,
    RetryConfig, RetryError,
};
use parking_lot::Mutex;

use super::at_once;
use super::objects::{self, GREETING_TIME_MAX, causes, found, path, wait, wait_up_to};
use super::site::{Credentials, Options};
use super::store::{Attempt, Body, Creation, Listed, Object, Parts, Store};
use crate::outage::Failure;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(5);
const PARTS_AT_ONCE: usize = 4;
/// Ends the name of an object that holds the ID of an upload in parts, so that one cut short can be found and aborted.
const UPLOAD_NOTE: &str = ".upload";
/// The metadata that tells whose conditional write made an object.
const NONCE: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("downpour-writer"));
/// What says where a role's credentials are to be had. Unless one is set, they come from the instance's metadata.
const ROLE_VARIABLES: [(&str, AmazonS3ConfigKey); 6] = [
    ("AWS_WEB_IDENTITY_TOKEN_FILE", AmazonS3ConfigKey::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", AmazonS3ConfigKey::RoleArn),
    ("AWS_ROLE_SESSION_NAME", AmazonS3ConfigKey::RoleSessionName),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", AmazonS3ConfigKey::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", AmazonS3ConfigKey::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", AmazonS3ConfigKey::ContainerAuthorizationTokenFile),
];

pub(super) struct S3(AmazonS3);

#[derive(Debug)]
struct Direct(reqwest::Client);

impl HttpConnector for Direct {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn with_keys(builder: AmazonS3Builder, options: &Options) -> Result<AmazonS3Builder> {
    let (id, secret, token) = match options.access_key_id.clone() {
        Some(id) => (Some(id), options.secret_access_key.clone(), options.session_token.clone()),
        None => (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN")),
    };
    let Some((id, secret)) = id.zip(secret) else {
        return Err(Error::new("there are no credentials").hint(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or ask for the machine's role with \
             credentials = \"instance\", or for none with credentials = \"anonymous\"",
        ));
    };
    // They become headers.
    if !token.iter().chain([&id]).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Error::new("the access key ID or the session token holds a blank or a character beyond ASCII"));
    }
    let builder = builder.with_access_key_id(id).with_secret_access_key(secret);
    Ok(token.into_iter().fold(builder, AmazonS3Builder::with_token))
}

fn checked_endpoint(text: &str) -> Result<url::Url> {
    let is_plain = |url: &url::Url| {
        let has_extras = !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
        matches!(url.scheme(), "http" | "https") && !has_extras
    };
    url::Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::new("the endpoint is not a plain HTTP address").hint("write it as https://HOST or http://HOST:PORT")
    })
}

impl S3 {
    pub fn new(bucket: &str, options: &Options) -> Result<Self> {
        let endpoint = options.endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL_S3"));
        let endpoint =
            endpoint.or_else(|| variable("AWS_ENDPOINT_URL")).as_deref().map(checked_endpoint).transpose()?;
        let region =
            options.region.clone().or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        // It becomes part of the host's name.
        if !region.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) {
            return Err(Error::new(format!("{region:?} is not a region")).hint("write it like eu-west-1"));
        }
        let has_tls = endpoint.as_ref().is_none_or(|url| url.scheme() == "https");
        let mut client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        if !has_tls && options.credentials != Credentials::Instance {
            client = client.tls_certs_only([]);
        }
        let client = client.http1_only().connect_timeout(CONNECT_TIME_MAX).user_agent("downpour").build();
        let builder = AmazonS3Builder::new()
            .with_http_connector(Direct(client.map_err(|error| Error::new(deepest(&error)))?))
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_bucket_name(bucket)
            .with_region(region)
            .with_allow_http(!has_tls)
            // TLS protects the bytes already.
            .with_unsigned_payload(has_tls)
            // Amazon's certificates do not cover a bucket with a dot in its name.
            .with_virtual_hosted_style_request(endpoint.is_none() && !bucket.contains('.'));
        let builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
        let builder = match options.credentials {
            Credentials::Keys => with_keys(builder, options)?,
            // Keys that are never used keep the client from looking for any.
            Credentials::Anonymous => {
                builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true)
            }
            Credentials::Instance => {
                let set = ROLE_VARIABLES.into_iter().filter_map(|(name, key)| Some((key, variable(name)?)));
                set.fold(builder, |builder, (key, value)| builder.with_config(key, value))
            }
        };
        builder.build().map(Self).map_err(|error| Error::new(deepest(&error)))
    }

    fn put(&self, key: &str, payload: PutPayload) -> Attempt<()> {
        wait(self.0.put(&path(key)?, payload))?.map(drop).map_err(classify)
    }

    fn delete(&self, keys: Vec<String>) -> Attempt<()> {
        keys.chunks(1000).try_for_each(|keys| {
            let paths: Vec<_> = keys.iter().map(|key| path(key)).collect::<Result<_>>()?;
            let deleted = self.0.delete_stream(stream::iter(paths).map(Ok).boxed());
            wait(deleted.try_collect::<Vec<_>>())?.map(drop).map_err(classify)
        })
    }

    /// Aborts the upload that the object `note` names, if there is either.
    fn abort_upload(&self, note: &str, key: &str) -> Attempt<()> {
        let note = path(note)?;
        if let Some(id) = found(wait(async { self.0.get(&note).await?.bytes().await })?, classify)? {
            found(wait(self.0.abort_multipart(&path(key)?, &String::from_utf8_lossy(&id).into_owned()))?, classify)?;
        }
        Ok(())
    }
}

impl Store for S3 {
    fn check(&self, folder: &str) -> Attempt<()> {
        let (prefix, options) = (inside(folder), PaginatedListOptions { max_keys: Some(1), ..in_one_folder() });
        wait_up_to(GREETING_TIME_MAX, self.0.list_paginated(Some(&prefix), options))?.map(drop).map_err(classify)
    }

    fn list(&self, folder: &str, prefix: &str, enough: usize) -> Attempt<Listed> {
        let (prefix, mut listed, mut page_token) = (inside(folder) + prefix, Listed::default(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..in_one_folder() };
            let page = wait(self.0.list_paginated(Some(&prefix), options))?.map_err(classify)?;
            // Consoles stand for a folder with an empty object whose name ends in a slash.
            listed.objects.extend(page.result.objects.into_iter().map(objects::object).filter(|it| it.key != folder));
            listed.folders.extend(page.result.common_prefixes.into_iter().map(String::from));
            page_token = page.page_token;
            if page_token.is_none() || listed.objects.len() + listed.folders.len() >= enough {
                return Ok(listed);
            }
        }
    }

    fn head(&self, key: &str) -> Attempt<Option<Object>> {
        objects::head(&self.0, key, classify)
    }

    fn get(&self, key: &str, offset: u64, version: Option<&str>) -> Attempt<Option<(Object, Body)>> {
        objects::get(&self.0, key, offset, version, classify)
    }

    fn upload(&self, key: &str, parts: Parts) -> Attempt<()> {
        let first = parts.next().transpose()?.unwrap_or_default();
        let Some(second) = parts.next().transpose()? else { return self.put(key, first.into()) };
        let (target, note) = (path(key)?, format!("{key}{UPLOAD_NOTE}"));
        self.abort_upload(&note, key)?;
        let id = wait(self.0.create_multipart(&target))?.map_err(classify)?;
        self.put(&note, id.clone().into())?;
        let parts = Mutex::new([Ok(first), Ok(second)].into_iter().chain(parts).enumerate());
        let has_failed = AtomicBool::new(false);
        let send = |(index, bytes): (usize, Result<bytes::Bytes>)| -> Attempt<_> {
            Ok((index, wait(self.0.put_part(&target, &id, index, bytes?.into()))?.map_err(classify)?))
        };
        let sent = at_once(PARTS_AT_ONCE, &[(); PARTS_AT_ONCE], |()| {
            let share = std::iter::from_fn(|| if has_failed.load(Relaxed) { None } else { parts.lock().next() });
            share.map(send).collect::<Attempt<Vec<_>>>().inspect_err(|_| has_failed.store(true, Relaxed))
        });
        if matches!(sent, Err(Failure::Lasting(_))) {
            // No later attempt will abort it.
            let _ = self.remove(&note);
        }
        let parts = BTreeMap::from_iter(sent?.into_iter().flatten()).into_values().collect();
        wait(self.0.complete_multipart(&target, &id, parts))?.map_err(classify)?;
        self.delete(vec![note])
    }

    fn create(&self, key: &str, creation: &mut Creation) -> Attempt<bool> {
        let (target, payload) = (path(key)?, PutPayload::from_iter(creation.pieces.clone()));
        let attributes = Attributes::from_iter([(NONCE, creation.nonce.clone())]);
        let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
        let was_in_doubt = std::mem::replace(&mut creation.is_in_doubt, true);
        // A checkpoint's state is one object, however large.
        let time = Duration::from_secs(30 + (payload.content_length() as u64 >> 18));
        match wait_up_to(time, self.0.put_opts(&target, payload, options))? {
            Ok(_) => Ok(true),
            // A conflict means that a rival's write was under way, and nothing is known yet.
            Err(error @ object_store::Error::AlreadyExists { .. }) if status(&error) != Some(409) => {
                if !was_in_doubt {
                    return Ok(false);
                }
                let there = found(wait(self.0.get_opts(&target, GetOptions::new().with_head(true)))?, classify)?;
                Ok(there.is_some_and(|there| there.attributes.get(&NONCE).is_some_and(|it| **it == creation.nonce)))
            }
            Err(error) => Err(classify(error)),
        }
    }

    fn rename(&self, from: &str, to: &str) -> Attempt<bool> {
        let is_copied = found(wait(self.0.copy(&path(from)?, &path(to)?))?, classify)?.is_some();
        if is_copied {
            self.delete(vec![from.into()])?;
        }
        Ok(is_copied)
    }

    fn remove(&self, key: &str) -> Attempt<()> {
        key.strip_suffix(UPLOAD_NOTE).map_or(Ok(()), |target| self.abort_upload(key, target))?;
        self.delete(vec![key.into()])
    }

    fn remove_folder(&self, key: &str) -> Attempt<()> {
        let keys = self.list(key, "", usize::MAX)?.objects.into_iter().map(|object| object.key);
        let (notes, others): (Vec<_>, Vec<_>) = keys.partition(|key| key.ends_with(UPLOAD_NOTE));
        notes.iter().try_for_each(|note| self.remove(note))?;
        self.delete(others)
    }
}

/// What the keys in a folder start with.
fn inside(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

fn in_one_folder() -> PaginatedListOptions {
    PaginatedListOptions { delimiter: Some("/".into()), ..PaginatedListOptions::default() }
}

fn deepest(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

fn answer(error: &object_store::Error) -> Option<&RetryError> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn status(error: &object_store::Error) -> Option<u16> {
    Some(answer(error)?.status()?.as_u16())
}

fn classify(error: object_store::Error) -> Failure {
    let Some(status) = status(&error) else {
        let (cause, http) = (deepest(&error), causes(&error).find_map(|cause| cause.downcast_ref::<HttpError>()));
        return match http.map(HttpError::kind) {
            Some(kind) if kind != HttpErrorKind::InvalidRequest => Failure::Passing(cause),
            _ if cause.contains("InternalError") || cause.contains("SlowDown") => Failure::Passing(cause),
            _ => Failure::Lasting(Error::new(cause)),
        };
    };
    // The rest of the body can repeat the request, and with it the session token.
    let body = answer(&error).and_then(RetryError::body).unwrap_or_default();
    let element = |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let code = element("Code").unwrap_or_default();
    let cause = match element("Message") {
        Some(message) => format!("{code}: {}", message.replace("&#39;", "'")),
        None => format!("the server answered with status {status}"),
    };
    let hint = match (status, code) {
        (200 | 408 | 409 | 429 | 500 | 502..=504, _) | (_, "RequestTimeout" | "IncompleteBody" | "NoSuchUpload") => {
            return Failure::Passing(cause);
        }
        (_, "NoSuchBucket") => "make the bucket first, or check its name and the endpoint",
        (300..=399, _) | (_, "AuthorizationHeaderMalformed") => {
            "check the region and the endpoint: no redirect is followed"
        }
        (401 | 403, _) => "check the keys, and that they may list, read, write and delete there",
        _ => return Failure::Lasting(Error::new(cause)),
    };
    Failure::Lasting(Error::new(cause).hint(hint))
}
