//! A connection to one Redis server, and what its errors mean.

use std::time::Duration;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
use redis::{
    ClientTlsConfig, Cmd, Connection, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo, ProtocolVersion,
    RedisError, RedisResult, TlsCertificates, Value,
};

use crate::outage::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// The codes of a server that is starting, full, busy or not a primary for now.
const PASSING: [&str; 8] = ["LOADING", "OOM", "READONLY", "BUSY", "MISCONF", "MASTERDOWN", "NOREPLICAS", "TRYAGAIN"];
const OF_A_CLUSTER: [&str; 4] = ["MOVED", "ASK", "CROSSSLOT", "CLUSTERDOWN"];

/// Where a server is and how to log in. It holds a password, so there is no `Debug`.
#[derive(Clone)]
pub struct Address {
    info: ConnectionInfo,
    authority_file: Option<String>,
    /// The files of a client's certificate and key.
    identity_files: Option<(String, String)>,
}

impl Address {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        let info = properties.required("url")?.trim().into_connection_info().map_err(|_| {
            properties
                .invalid("url", "is not the URL of a Redis server")
                .with_hint("write redis://host:6379/0, or rediss:// for TLS")
        })?;
        let mut login = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP2).set_skip_set_lib_name();
        if let Some(name) = properties.text("userName") {
            login = login.set_username(name);
        }
        if let Some(password) = properties.text("password") {
            login = login.set_password(password);
        }
        if login.username().is_some() && login.password().is_none() {
            return Err(PropertyError::new(format!("{} has a user name but no password", properties.owner()))
                .with_hint("add the property \"password\"; for a user without one, any will do"));
        }
        let authority_file = properties.text("tlsCaFile");
        let identity_files = match (properties.text("tlsCertificateFile"), properties.text("tlsKeyFile")) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(PropertyError::new("tlsCertificateFile and tlsKeyFile must be given together")),
        };
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        if !is_tls && (authority_file.is_some() || identity_files.is_some()) {
            return Err(properties.invalid("url", "must start with rediss:// for the TLS properties to have an effect"));
        }
        Ok(Self { info: info.set_redis_settings(login), authority_file, identity_files })
    }

    fn client(&self) -> Result<RedisResult<redis::Client>, Error> {
        if self.authority_file.is_none() && self.identity_files.is_none() {
            return Ok(redis::Client::open(self.info.clone()));
        }
        let read =
            |path: &String| std::fs::read(path).map_err(|error| Error::new(format!("cannot read {path}: {error}")));
        let client_tls = match &self.identity_files {
            Some((certificate, key)) => {
                Some(ClientTlsConfig { client_cert: read(certificate)?, client_key: read(key)? })
            }
            None => None,
        };
        let root_cert = self.authority_file.as_ref().map(read).transpose()?;
        Ok(redis::Client::build_with_tls(self.info.clone(), TlsCertificates { client_tls, root_cert }))
    }
}

/// Connects when first used, and again after a failure.
pub struct Client {
    address: Address,
    connection: Option<Connection>,
}

impl Client {
    pub fn new(address: Address) -> Self {
        Self { address, connection: None }
    }

    /// Holds no secret.
    pub fn name(&self) -> String {
        format!("Redis at {}", self.address.info.addr())
    }

    /// Finds a wrong address or password, and a node of a cluster. A server that only needs time passes.
    pub fn check(&mut self) -> Result<(), Error> {
        let probes = [redis::cmd("EXISTS").arg("").clone(), redis::cmd("CLUSTER").arg("INFO").clone()];
        let replies = self.pipeline(&probes).map_err(|failure| match failure {
            Failure::Lasting(error) => error,
            Failure::Passing(cause) => Error::new(format!("cannot reach {}: {cause}", self.name()))
                .hint("check the property \"url\", and that the server runs"),
        })?;
        match &replies[..] {
            [Value::ServerError(error), _] if matches!(error.code(), "NOAUTH" | "DENIED") => {
                Err(self.refusal(&RedisError::from(error.clone())))
            }
            [_, Value::BulkString(_)] => Err(self.is_a_cluster()),
            _ => Ok(()),
        }
    }

    /// Sends commands that can safely be repeated, in one round trip. A command that fails has an error as its reply.
    pub fn pipeline(&mut self, commands: &[Cmd]) -> Result<Vec<Value>, Failure> {
        self.exchange(commands, || {})
    }

    /// Does `meanwhile` once while the server works, unless the commands cannot be sent.
    fn exchange(&mut self, commands: &[Cmd], meanwhile: impl FnOnce()) -> Result<Vec<Value>, Failure> {
        let mut meanwhile = Some(meanwhile);
        let mut packed = Vec::new();
        commands.iter().for_each(|command| command.write_packed_command(&mut packed));
        let mut exchange = |mut connection: Connection| {
            connection.send_packed_command(&packed)?;
            meanwhile.take().into_iter().for_each(|work| work());
            let replies = commands.iter().map(|_| connection.recv_response()).collect::<RedisResult<Vec<_>>>()?;
            RedisResult::Ok((connection, replies))
        };
        let (connection, replies) = match self.connection.take().map(&mut exchange) {
            Some(Ok(done)) => done,
            Some(Err(error)) if error.is_timeout() => return Err(self.failure(&error)),
            // A server may close an idle connection, which is no outage.
            _ => connect(self.address.client()?).and_then(exchange).map_err(|error| self.failure(&error))?,
        };
        self.connection = Some(connection);
        Ok(replies)
    }

    /// Sends one command that can safely be repeated.
    pub fn call(&mut self, command: &Cmd) -> Result<Value, Failure> {
        self.call_while(command, || {})
    }

    /// The same, and does `meanwhile` while the server works.
    pub fn call_while(&mut self, command: &Cmd, meanwhile: impl FnOnce()) -> Result<Value, Failure> {
        match self.exchange(std::slice::from_ref(command), meanwhile)?.remove(0) {
            Value::ServerError(error) => Err(self.failure(&error.into())),
            reply => Ok(reply),
        }
    }

    /// Drops the connection, since after a failover the server's name may lead elsewhere.
    pub fn failure(&mut self, error: &RedisError) -> Failure {
        self.connection = None;
        let text = describe(error);
        // Before version 7, a script's error has the code in its middle.
        let has = |codes: &[&str]| text.split(' ').any(|word| codes.contains(&word.trim_start_matches('-')));
        if error.is_io_error() || error.kind() == ErrorKind::Parse || has(&PASSING) || text.contains("max number") {
            Failure::Passing(text)
        } else if has(&OF_A_CLUSTER) || text.contains("cluster mode") {
            self.is_a_cluster().into()
        } else {
            self.refusal(error).into()
        }
    }

    fn refusal(&self, error: &RedisError) -> Error {
        let refusal = Error::new(format!("{} refuses: {}", self.name(), describe(error)));
        if error.kind() == ErrorKind::AuthenticationFailed || matches!(error.code(), Some("NOAUTH" | "WRONGPASS")) {
            return refusal.hint("check the properties \"userName\" and \"password\"");
        }
        refusal
    }

    fn is_a_cluster(&self) -> Error {
        Error::new(format!("{} is a node of a Redis Cluster, which is not supported", self.name()))
            .hint("use a server with cluster-enabled no")
    }
}

fn connect(client: RedisResult<redis::Client>) -> RedisResult<Connection> {
    let connection = client?.get_connection_with_timeout(CONNECT_TIMEOUT)?;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}

/// In the server's own words, if it has any.
pub fn describe(error: &RedisError) -> String {
    match (error.code(), error.detail()) {
        (Some(code), Some(detail)) => format!("{code} {detail}"),
        _ if error.is_timeout() => "there is no answer".into(),
        _ => error.to_string(),
    }
}
