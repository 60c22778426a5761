//! MinIO, through curl.

use std::process::Command;
use std::sync::LazyLock;

use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::NamedTempFile;

use super::store::Store;
use crate::server::{Restart, Server};

const BUCKET: &str = "bucket";
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

/// Whoever restarts it takes the lock for writing.
pub static S3: LazyLock<RwLock<Minio>> = LazyLock::new(|| RwLock::new(Minio::new()));

pub struct Minio(pub Server);

impl Minio {
    pub fn new() -> Self {
        let minio = Self(Server::new("s3"));
        minio.request("", &["--request", "PUT"]);
        minio
    }

    pub fn address(&self) -> &str {
        &self.0.addresses[0]
    }

    pub fn secret(&self) -> &str {
        &self.0.addresses[2]
    }

    /// `rest` follows the bucket in the URL. Older curls sign a query as it stands, so it must be in order.
    #[track_caller]
    pub fn request(&self, rest: &str, arguments: &[&str]) -> Vec<u8> {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--fail-with-body",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ]);
        curl.args(["--user", &self.0.addresses[1..].join(":"), "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        let answer = curl.args(arguments).arg(format!("http://{}/{BUCKET}{rest}", self.address())).output().unwrap();
        assert!(
            answer.status.success(),
            "{rest}: {}",
            String::from_utf8_lossy(&[answer.stderr, answer.stdout].concat())
        );
        answer.stdout
    }

    /// Keeps checkpoints by way of another address, such as a relay's.
    pub fn keep_checkpoints_at(&self, address: &str, key: &str, command: &mut Command) {
        command.args(["--checkpoint", &format!("{}?endpoint=http://{address}", self.url(key))]);
        command.env("AWS_ACCESS_KEY_ID", &self.0.addresses[1]).env("AWS_SECRET_ACCESS_KEY", self.secret());
        command.env_remove("AWS_SESSION_TOKEN");
    }
}

pub fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    xml.split(&format!("<{name}>")).skip(1).map(|rest| rest.split('<').next().unwrap()).collect()
}

impl Store for Minio {
    fn url(&self, key: &str) -> String {
        format!("s3://{BUCKET}/{key}")
    }

    fn access(&self) -> String {
        let [address, id, secret] = &self.0.addresses[..] else { panic!("the script prints three words") };
        format!(", endpoint = 'http://{address}', accessKeyId = '{id}', secretAccessKey = '{secret}'")
    }

    fn keep_checkpoints(&self, key: &str, command: &mut Command) {
        self.keep_checkpoints_at(self.address(), key, command);
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let (prefix, mut keys) = (utf8_percent_encode(folder, IN_QUERY), Vec::<String>::new());
        loop {
            let after = utf8_percent_encode(keys.last().map_or(folder, String::as_str), IN_QUERY);
            let page = self.request(&format!("?list-type=2&prefix={prefix}%2F&start-after={after}"), &[]);
            let page = String::from_utf8(page).unwrap();
            keys.extend(elements(&page, "Key").into_iter().map(String::from));
            if elements(&page, "IsTruncated") == ["false"] {
                return keys;
            }
        }
    }

    fn get(&self, key: &str) -> Vec<u8> {
        self.request(&format!("/{}", utf8_percent_encode(key, IN_PATH)), &[])
    }

    fn put(&self, key: &str, bytes: &[u8]) {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        self.request(
            &format!("/{}", utf8_percent_encode(key, IN_PATH)),
            &["--upload-file", file.path().to_str().unwrap()],
        );
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(&self.0)
    }

    fn mistakes(&self, dead_address: &str) -> Vec<(String, &'static str)> {
        let with = |right: &str, wrong: &str| self.properties("out").replace(right, wrong);
        vec![
            (with(self.address(), dead_address), "Connection refused"),
            (with("s3://bucket", "s3a://misspelt"), "NoSuchBucket"),
            (with(self.secret(), "wrong"), "SignatureDoesNotMatch"),
            (with("'ann'", "'bob'"), "InvalidAccessKeyId"),
            (
                format!("path = 's3://bucket/a', endpoint = 'http://{}', credentials = 'anonymous'", self.address()),
                "AccessDenied",
            ),
        ]
    }
}
