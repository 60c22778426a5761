//! Where a database is and how to log in, from a plain or a JDBC URL. No error repeats the URL or a value in it.

use std::str::FromStr;
use std::time::Duration;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use url::Url;

use super::dialect::Dialect;
use super::fault::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);

/// Parameters, in lower case, that tune a JDBC driver in ways that have no bearing here.
const IDLE_PARAMETERS: &str = "allowmultiqueries allowpublickeyretrieval autoreconnect cacheprepstmts characterencoding \
    charset connectiontimezone connecttimeout connect_timeout defaultrowfetchsize logintimeout preparethreshold \
    prepstmtcachesize prepstmtcachesqllimit rewritebatchedinserts rewritebatchedstatements servertimezone sockettimeout \
    stringtype tcpkeepalive usecursorfetch uselegacydatetimecode useserverprepstmts useunicode";

#[derive(Clone)]
pub enum Options {
    Postgres(Box<PgConnectOptions>),
    MySql(Box<MySqlConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

/// It holds a password, so there is no `Debug`.
#[derive(Clone)]
pub struct Address {
    pub options: Options,
    pub connect_timeout: Duration,
    pub statement_timeout: Duration,
}

impl Address {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        let url = properties.required("url")?;
        let (user, password) = (properties.text("userName"), properties.text("password"));
        // The URL says which driver it needs.
        properties.text("driver");
        let mut timeout = |name, default| match properties.duration(name)? {
            Some(timeout) if timeout < Duration::from_millis(1) => Err(properties.invalid(name, "must be above zero")),
            timeout => Ok(timeout.unwrap_or(default)),
        };
        let connect_timeout = timeout("connectTimeout", CONNECT_TIMEOUT)?;
        let statement_timeout = timeout("statementTimeout", STATEMENT_TIMEOUT)?;
        let options = parse(url.trim(), user, password).map_err(|complaint| {
            properties.invalid("url", complaint).with_hint(
                "write postgresql://host:5432/database, mysql://host:3306/database or sqlite:file, with or without \
                 \"jdbc:\" before it",
            )
        })?;
        Ok(Self { options, connect_timeout, statement_timeout })
    }

    pub fn dialect(&self) -> Dialect {
        match self.options {
            Options::Postgres(_) => Dialect::Postgres,
            Options::MySql(_) => Dialect::MySql,
            Options::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub fn unreachable(&self, fault: &Fault) -> Error {
        Error::new(format!("cannot connect to the database at {}: {}", self.place(), fault.cause()))
            .hint("check the properties \"url\", \"userName\" and \"password\"")
    }

    /// Names the database in messages.
    pub fn place(&self) -> String {
        let (socket, host, port) = match &self.options {
            Options::Postgres(options) => (options.get_socket(), options.get_host(), options.get_port()),
            Options::MySql(options) => (options.get_socket(), options.get_host(), options.get_port()),
            Options::Sqlite(options) => return options.get_filename().display().to_string(),
        };
        socket.map_or_else(|| format!("{host}:{port}"), |socket| socket.display().to_string())
    }
}

fn parse(text: &str, user: Option<String>, password: Option<String>) -> Result<Options, String> {
    let text = text.strip_prefix("jdbc:").unwrap_or(text);
    let dialect = match text.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
        Some("postgres" | "postgresql") => Dialect::Postgres,
        Some("mysql" | "mariadb") => Dialect::MySql,
        Some("sqlite") => return sqlite(&text["sqlite:".len()..]),
        _ => return Err("names no database that is supported".into()),
    };
    let mut url = Url::parse(text).map_err(|error| format!("is no URL with one host: {error}"))?;
    // Such a URL was cut in the middle of its password, and a message could show either half.
    if url.fragment().is_some() || url.path().contains('@') || url.query_pairs().any(|(key, _)| key.contains('@')) {
        return Err("has a \"#\", \"/\" or \"?\" that must be percent-encoded".into());
    }
    if url.cannot_be_a_base() {
        return Err("needs \"//\" before its host".into());
    }
    let (parameters, mut login) = (translate(&url, dialect)?, (None, None));
    url.set_query(None);
    for (key, value) in parameters {
        match key {
            "user" => login.0 = Some(value),
            "password" => login.1 = Some(value),
            _ => _ = url.query_pairs_mut().append_pair(key, &value),
        }
    }
    let (user, password) = (user.or(login.0), password.or(login.1));
    let unreadable = |_| "has a parameter or a login that cannot be read".to_owned();
    Ok(if dialect == Dialect::Postgres {
        let options = PgConnectOptions::from_url(&url).map_err(unreadable)?;
        let name = options.get_application_name().unwrap_or("downpour").to_owned();
        let options = user.iter().fold(options.application_name(&name), |options, user| options.username(user));
        Options::Postgres(Box::new(password.iter().fold(options, |options, password| options.password(password))))
    } else {
        let options = MySqlConnectOptions::from_url(&url).map_err(unreadable)?.pipes_as_concat(false);
        let options = user.iter().fold(options, |options, user| options.username(user));
        let password = password.filter(|password| !password.is_empty());
        Options::MySql(Box::new(password.iter().fold(options, |options, password| options.password(password))))
    })
}

fn sqlite(rest: &str) -> Result<Options, String> {
    let path = rest.strip_prefix("file:").unwrap_or(rest);
    let path = path.strip_prefix("//").unwrap_or(path);
    if path.is_empty() || path == ":memory:" || path.contains('?') {
        return Err("must name SQLite's file, without parameters".into());
    }
    Ok(Options::Sqlite(Box::new(SqliteConnectOptions::new().filename(crate::origin::resolve(path)))))
}

/// The URL's parameters as sqlx names them. sqlx would ignore any that it does not know, even one that asks for TLS.
fn translate(url: &Url, dialect: Dialect) -> Result<Vec<(&'static str, String)>, String> {
    let (mut parameters, mut tls, mut implied_tls) = (Vec::new(), None, None);
    let is_postgres = dialect == Dialect::Postgres;
    for (written, value) in url.query_pairs() {
        let key = written.to_ascii_lowercase();
        let is_on = || match value.to_ascii_lowercase().as_str() {
            "" | "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(format!("needs true or false for \"{written}\"")),
        };
        let mut imply = |level: Option<Tls>| implied_tls = implied_tls.max(level);
        match key.as_str() {
            "user" => parameters.push(("user", value.into())),
            "password" => parameters.push(("password", value.into())),
            "sslmode" | "ssl-mode" => tls = Some(value.parse()?),
            "ssl" => imply(Some(if is_on()? { Tls::VerifyFull } else { Tls::Disable })),
            "usessl" => imply(Some(if is_on()? { Tls::Require } else { Tls::Disable })),
            "requiressl" => imply(is_on()?.then_some(Tls::Require)),
            "verifyservercertificate" => imply(is_on()?.then_some(Tls::VerifyCa)),
            "sslrootcert" | "ssl-ca" | "serversslcert" => parameters.push(("ssl-ca", value.into())),
            "sslcert" | "ssl-cert" => parameters.push(("ssl-cert", value.into())),
            "sslkey" | "ssl-key" => parameters.push(("ssl-key", value.into())),
            "host" if is_postgres => parameters.push(("host", value.into())),
            "port" if is_postgres => parameters.push(("port", value.into())),
            "options" if is_postgres => parameters.push(("options", value.into())),
            "currentschema" if is_postgres => parameters.push(("options[search_path]", value.into())),
            "applicationname" | "application_name" if is_postgres => {
                parameters.push(("application_name", value.into()))
            }
            "socket" | "localsocket" if !is_postgres => parameters.push(("socket", value.into())),
            key if IDLE_PARAMETERS.split(' ').any(|idle| idle == key) => {}
            // It may be the rest of a password with an ampersand in it.
            _ if parameters.iter().any(|(key, _)| *key == "password") => {
                return Err("has an unknown parameter after \"password\"".into());
            }
            _ => return Err(format!("has the unknown parameter \"{written}\"")),
        }
    }
    // Whoever names an authority expects it to be asked.
    let has_authority = parameters.iter().any(|(key, _)| *key == "ssl-ca");
    let tls = match tls.or(implied_tls) {
        None | Some(Tls::Require) if has_authority => Some(Tls::VerifyCa),
        tls => tls,
    };
    parameters.extend(tls.map(|tls| ("ssl-mode", tls.name(dialect).to_owned())));
    Ok(parameters)
}

/// From the weakest up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tls {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Tls {
    fn name(self, dialect: Dialect) -> &'static str {
        let names = match dialect {
            Dialect::Postgres => ["disable", "prefer", "require", "verify-ca", "verify-full"],
            _ => ["disabled", "preferred", "required", "verify_ca", "verify_identity"],
        };
        names[self as usize]
    }
}

impl FromStr for Tls {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" | "trust" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => return Err("needs disable, prefer, require, verify-ca or verify-full for \"sslmode\"".into()),
        })
    }
}
