//! Remembers a member's addresses for a moment. The HTTP client would look them up for every request, even on a
//! connection that it keeps, and start a thread each time.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

/// For a client of one server.
#[derive(Debug)]
pub(super) struct Remembering<R> {
    resolver: R,
    kept: Duration,
    last: Mutex<Option<(ResolvedSocketAddrs, Instant)>>,
}

impl<R> Remembering<R> {
    pub fn new(resolver: R, kept: Duration) -> Self {
        Self { resolver, kept, last: Mutex::default() }
    }
}

impl<R: Resolver> Resolver for Remembering<R> {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        if let Some((addresses, _)) = self.last.lock().as_ref().filter(|(_, since)| since.elapsed() < self.kept) {
            return Ok(addresses.clone());
        }
        let addresses = self.resolver.resolve(uri, config, timeout)?;
        *self.last.lock() = Some((addresses.clone(), Instant::now()));
        Ok(addresses)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

    use super::*;

    /// Fails first, and then gives the next port each time.
    #[derive(Debug, Default)]
    struct Moving(AtomicU16);

    impl Resolver for Moving {
        fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
            let (mut addresses, port) = (self.empty(), self.0.fetch_add(1, Relaxed));
            addresses.push(([127, 0, 0, 1], port).into());
            if port == 0 { Err(ureq::Error::HostNotFound) } else { Ok(addresses) }
        }
    }

    #[test]
    fn an_answer_is_kept_for_its_time_and_a_failure_is_not() {
        for (kept, expected) in [(Duration::MAX, [None, Some(1), Some(1)]), (Duration::ZERO, [None, Some(1), Some(2)])]
        {
            let (resolver, uri) = (Remembering::new(Moving::default(), kept), Uri::from_static("http://member"));
            let timeout = NextTimeout {
                after: Duration::MAX.into(),
                reason: ureq::Timeout::Resolve,
                per_read: None,
                per_write: None,
            };
            let port = || resolver.resolve(&uri, &Config::default(), timeout).ok().map(|found| found[0].port());
            assert_eq!([port(), port(), port()], expected);
        }
    }
}
