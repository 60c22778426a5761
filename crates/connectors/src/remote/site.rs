//! A URL and the properties that say how to reach it. Making one does no I/O.

use downpour_engine::Result;
use downpour_formats::{Properties, PropertyError};
use downpour_kerberos::Identity;

use super::Remote;
use crate::outage::Patience;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    S3,
    Hdfs,
}

/// Where S3's credentials come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Credentials {
    /// The properties, or else the environment's variables. No other host is asked.
    #[default]
    Keys,
    Anonymous,
    /// The role of the machine, container or pod.
    Instance,
}

/// Holds secrets, so there is no `Debug`.
#[derive(Clone, Default)]
pub(super) struct Options {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub credentials: Credentials,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    pub session_token: Option<String>,
    pub user: Option<String>,
    pub kerberos: Option<Identity>,
    pub hadoop: Vec<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Site {
    pub kind: Kind,
    /// The bucket, or the name node.
    pub(super) authority: String,
    /// As written, and never percent-decoded.
    pub key: String,
    pub(super) options: Options,
    pub(super) patience: Patience,
}

/// What stands before `://`, if this is a URL.
pub(crate) fn scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once("://")?;
    scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '+').then_some(scheme)
}

/// No complaint repeats the URL, which may hold a password. Each completes "the path ...".
fn take_apart(url: &str) -> Result<(Kind, String, String), (String, &'static str)> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (kind, is_built, feature) = match scheme.to_ascii_lowercase().as_str() {
        "s3" | "s3a" => (Kind::S3, cfg!(feature = "s3"), "build with the feature \"s3\""),
        "hdfs" => (Kind::Hdfs, cfg!(feature = "hdfs"), "build with the feature \"hdfs\""),
        _ => return Err((format!("is a {scheme}:// URL"), "give a local path, or an s3:// or hdfs:// URL")),
    };
    let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    let is_address = match (kind, authority.rsplit_once(':')) {
        (Kind::S3, _) => authority.starts_with(char::is_alphanumeric) && authority.chars().all(is_plain),
        (Kind::Hdfs, None) => authority.chars().all(is_plain),
        (Kind::Hdfs, Some((host, port))) => {
            port.parse::<u16>().is_ok() && host.chars().all(|letter| is_plain(letter) || "[:]".contains(letter))
        }
    };
    let key = key.trim_end_matches('/');
    let is_odd = |part: &str| matches!(part, "" | "." | "..") || part.contains(char::is_control);
    if !is_built {
        Err((format!("is a {scheme}:// URL, which this build cannot use"), feature))
    } else if authority.contains('@') || !is_address && key.contains('@') {
        Err(("holds a user name or a password".into(), "give credentials in properties or in the environment"))
    } else if !is_address {
        Err(("names no bucket or name node".into(), "write s3://BUCKET/PATH or hdfs://HOST:PORT/PATH"))
    } else if !key.is_empty() && key.split('/').any(is_odd) {
        Err(("has a part that is empty, . or ..".into(), "spell the path out, with one / between its parts"))
    } else {
        Ok((kind, authority.into(), key.into()))
    }
}

impl Site {
    /// `url` is the value of the property `name`.
    pub fn new(name: &str, url: &str, properties: &mut Properties) -> Result<Self, PropertyError> {
        let (kind, authority, key) =
            take_apart(url).map_err(|(complaint, hint)| properties.invalid(name, complaint).with_hint(hint))?;
        let mut options = Options::default();
        if kind == Kind::Hdfs {
            (options.user, options.hadoop) = (properties.text("user"), properties.take_prefixed("hadoop."));
            options.kerberos = crate::kerberos::identity(properties)?;
            if let Some(Identity { principal: None, keytab: Some(_) }) = options.kerberos {
                return Err(properties.invalid("keytab", "needs the property \"principal\" for HDFS"));
            }
        } else {
            let sources = [
                ("keys", Credentials::Keys),
                ("anonymous", Credentials::Anonymous),
                ("instance", Credentials::Instance),
            ];
            options.credentials = properties.choice("credentials", &sources)?.unwrap_or_default();
            (options.endpoint, options.region) = (properties.text("endpoint"), properties.text("region"));
            options.access_key_id = properties.text("accessKeyId");
            options.secret_access_key = properties.text("secretAccessKey");
            options.session_token = properties.text("sessionToken");
            if options.endpoint.as_ref().is_some_and(|endpoint| endpoint.contains('@')) {
                return Err(properties.invalid("endpoint", "holds a user name or a password"));
            }
            if options.access_key_id.is_some() != options.secret_access_key.is_some() {
                return Err(PropertyError::new("give both accessKeyId and secretAccessKey, or neither"));
            }
            if options.access_key_id.is_some() && options.credentials != Credentials::Keys {
                return Err(properties.invalid("credentials", "leaves no use for accessKeyId"));
            }
        }
        Ok(Self { kind, authority, key, options, patience: Patience::new(properties)? })
    }

    /// The place that a checkpoint names, reached with the options of `like` as far as they apply.
    pub fn former(url: &str, like: Option<&Self>) -> Result<Self> {
        let site = Self::new("path", url, &mut Properties::new("the checkpoint", Vec::new(), Vec::new()));
        let site = site.map_err(crate::explained)?;
        Ok(match like {
            Some(like) => Self { options: like.options.clone(), patience: like.patience.clone(), ..site },
            None => site,
        })
    }

    pub fn url(&self, key: &str) -> String {
        let root = format!("{}://{}", if self.kind == Kind::S3 { "s3" } else { "hdfs" }, self.authority);
        super::join(&root, key)
    }

    /// The part of the key that holds no wildcard.
    pub fn fixed_folder(&self) -> String {
        self.key.split('/').take_while(|part| !part.contains(['*', '?', '['])).collect::<Vec<_>>().join("/")
    }

    pub(super) fn address_hint(&self) -> &'static str {
        match self.kind {
            Kind::S3 => "check that the server is up, and the property \"endpoint\" or AWS_ENDPOINT_URL",
            Kind::Hdfs if self.options.kerberos.is_none() => {
                "check that the name node is up, and that the URL has its host and RPC port; a secure one needs the property \"kerberos\""
            }
            Kind::Hdfs => "check that the name node is up, and that the URL has its host and RPC port",
        }
    }

    /// Connects, and makes sure that the store answers.
    pub fn connect(&self) -> Result<Remote> {
        let store: Result<Box<dyn super::Store>> = match self.kind {
            #[cfg(feature = "s3")]
            Kind::S3 => super::s3::S3::new(&self.authority, &self.options).map(|store| Box::new(store) as _),
            #[cfg(feature = "hdfs")]
            Kind::Hdfs => super::hdfs::Hdfs::new(&self.authority, &self.options).map(|store| Box::new(store) as _),
            #[cfg(not(all(feature = "s3", feature = "hdfs")))]
            _ => Err(downpour_engine::Error::new("this build lacks its feature")),
        };
        Remote::new(store.map_err(|error| error.within(format!("cannot use {}", self.url(&self.key))))?, self.clone())
    }
}
