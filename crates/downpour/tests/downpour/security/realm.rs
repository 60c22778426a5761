//! A real KDC, and users with a ticket cache each.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::server::Server;
use crate::support::{Ended, Sandbox, wait_for};

pub static REALM: LazyLock<Realm> = LazyLock::new(|| Realm(Server::new("kerberos")));

pub struct Realm(pub Server);

impl Realm {
    pub fn keytab(&self, name: &str) -> PathBuf {
        self.0.folder.join(format!("{name}.keytab"))
    }

    /// Someone who has no ticket yet.
    pub fn user(&self, sandbox: Sandbox) -> User<'_> {
        User { realm: self, sandbox }
    }

    /// Someone who has run `kinit`.
    pub fn logged_in(&self, name: &str) -> User<'_> {
        let user = self.user(Sandbox::new());
        user.shell(&format!("echo 'key of {name}' | kinit {name}")).ok();
        user
    }

    /// Someone whose ticket has run out.
    pub fn expired(&self) -> User<'_> {
        let user = self.user(Sandbox::new());
        user.shell("echo 'key of ann' | kinit -l 1s ann").ok();
        user.outlive_ticket();
        user
    }
}

pub struct User<'a> {
    realm: &'a Realm,
    pub sandbox: Sandbox,
}

impl User<'_> {
    /// Keeps the machine's own Kerberos out of it.
    pub fn enrol(&self, mut command: Command) -> Command {
        command
            .env("KRB5_CONFIG", self.realm.0.folder.join("krb5.conf"))
            .env("KRB5CCNAME", self.sandbox.path("tickets"));
        command.env("KRB5_CLIENT_KTNAME", self.sandbox.path("no.keytab"));
        command
    }

    pub fn command(&self, line: &str) -> Command {
        self.enrol(self.sandbox.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ended {
        self.sandbox.spawn(&mut self.command(line)).wait()
    }

    #[track_caller]
    pub fn shell(&self, line: &str) -> Ended {
        self.sandbox.spawn(self.enrol(self.sandbox.program("sh")).args(["-c", line])).wait()
    }

    /// The library still uses a ticket during its last second, which `klist` does not.
    pub fn outlive_ticket(&self) {
        self.shell("while klist -s; do sleep 0.2; done").ok();
        let second = jiff::Timestamp::now().as_second();
        wait_for("the next second", || (jiff::Timestamp::now().as_second() > second).then_some(()));
    }
}
