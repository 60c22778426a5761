//! Reaching a queue, and telling what went wrong.

use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError;
use lapin::tcp::OwnedTLSConfig;
use lapin::types::FieldTable;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties, Consumer, ErrorKind};
use tokio::time::timeout;

use crate::outage::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A broker that has fallen silent is given up after two of these.
const HEARTBEAT_SECONDS: u16 = 15;
const NAME_BYTES_MAX: usize = 255;

/// Displays without its password.
pub struct Queue {
    pub name: String,
    uri: AMQPUri,
    ca_file: Option<PathBuf>,
    timeout: Duration,
}

/// A connection with its one channel.
pub struct Link {
    pub connection: Connection,
    pub channel: Channel,
}

impl Queue {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        let mut uri: AMQPUri = (properties.required("url")?.trim().parse())
            .map_err(|cause| properties.invalid("url", format!("must be like amqp://user@host:5672/vhost: {cause}")))?;
        let login = &mut uri.authority.userinfo;
        properties.text("username").into_iter().for_each(|username| login.username = username);
        properties.text("password").into_iter().for_each(|password| login.password = password);
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let name = properties.required("queue")?;
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) {
            return Err(properties.invalid("queue", format!("must have from 1 to {NAME_BYTES_MAX} bytes")));
        }
        let ca_file = properties.text("caFile").map(PathBuf::from);
        if ca_file.is_some() && uri.scheme != lapin::uri::AMQPScheme::AMQPS {
            return Err(properties.invalid("caFile", "needs a url that starts with amqps://"));
        }
        Ok(Self { name, uri, ca_file, timeout: properties.duration("connectTimeout")?.unwrap_or(CONNECT_TIMEOUT) })
    }

    /// Logs in, and makes sure that the queue exists.
    pub async fn connect(&self) -> Result<Link, Failure> {
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path)
                .map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))
        };
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.ca_file.as_ref().map(read).transpose()? };
        self.attempt(async {
            let properties = ConnectionProperties::default().with_connection_name("downpour".into());
            let runtime = lapin::runtime::default_runtime()?;
            let connection = Connection::connect_uri_with_config(self.uri.clone(), properties, tls, runtime).await?;
            let channel = connection.create_channel().await?;
            let only_ask = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
            channel.queue_declare(self.name.as_str().into(), only_ask, FieldTable::default()).await?;
            Ok(Link { connection, channel })
        })
        .await
    }

    /// The deliveries' tags count up from 1.
    pub async fn consume(&self, prefetch: NonZeroU16) -> Result<(Link, Consumer), Failure> {
        let link = self.connect().await?;
        let consuming = async {
            link.channel.basic_qos(prefetch.get(), Default::default()).await?;
            link.channel
                .basic_consume(self.name.as_str().into(), "".into(), Default::default(), Default::default())
                .await
        };
        let consumer = self.attempt(consuming).await?;
        Ok((link, consumer))
    }

    async fn attempt<T>(&self, request: impl Future<Output = lapin::Result<T>>) -> Result<T, Failure> {
        let silence = |_| Failure::Passing(format!("no answer within {:?}", self.timeout));
        timeout(self.timeout, request).await.map_err(silence)?.map_err(|error| self.classify(&error))
    }

    /// A queue is also "not found" while the node that holds it is down, so only a refusal lasts.
    pub fn classify(&self, error: &lapin::Error) -> Failure {
        match error.kind() {
            ErrorKind::ProtocolError(refusal) if refusal.get_id() == AMQPSoftError::ACCESSREFUSED.get_id() => {
                let error = Error::new(format!("cannot read {self}: {}", refusal.get_message()));
                error.hint("check the user, its password and its permissions").into()
            }
            ErrorKind::ProtocolError(refusal) => Failure::Passing(refusal.get_message().to_string()),
            ErrorKind::IOError(error) => Failure::Passing(error.to_string()),
            _ => Failure::Passing(error.to_string()),
        }
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the queue \"{}\" at {}:{}", self.name, self.uri.authority.host, self.uri.authority.port)
    }
}
