//! The client's side of SCRAM (RFC 5802), as Kafka has it: without channel binding, and without normalising the password.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::Fault;
use super::login::Exchange;

/// Fewer would make the password easy to guess from the proof, and far more would stall the job.
const ITERATIONS: RangeInclusive<u32> = 4096..=1 << 20;

#[derive(Clone, Copy)]
pub enum Hash {
    Sha256,
    Sha512,
}

pub fn log_in(hash: Hash, user: &str, password: &str, exchange: Exchange) -> Result<(), Fault> {
    let (derivation, mac) = match hash {
        Hash::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
        Hash::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
    };
    let mut nonce = [0; 24];
    rand::fill(&mut nonce).map_err(|_| Fault::Unreachable("the system gives no random bytes".into()))?;
    let nonce = BASE64.encode(nonce);
    let greeting = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));

    let challenge = String::from_utf8(exchange(format!("n,,{greeting}").into())?).unwrap_or_default();
    let read = || {
        let both_nonces = attribute(&challenge, "r=").filter(|both| both.starts_with(&nonce))?;
        let iterations = attribute(&challenge, "i=")?.parse().ok().filter(|count| ITERATIONS.contains(count))?;
        Some((both_nonces, BASE64.decode(attribute(&challenge, "s=")?).ok()?, NonZeroU32::new(iterations)?))
    };
    let (both_nonces, salt, iterations) =
        read().ok_or_else(|| Fault::Login("the broker's SCRAM challenge is not valid".into()))?;

    let mut salted = vec![0; mac.digest_algorithm().output_len()];
    pbkdf2::derive(derivation, iterations, &salt, password.as_bytes(), &mut salted);
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());
    // "biws" repeats the "n,," of the greeting.
    let response = format!("c=biws,r={both_nonces}");
    let (transcript, client_key) = (format!("{greeting},{challenge},{response}"), sign(&salted, "Client Key"));
    let signature = sign(digest::digest(mac.digest_algorithm(), client_key.as_ref()).as_ref(), &transcript);
    let proof = Vec::from_iter(client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask));

    let verdict = exchange(format!("{response},p={}", BASE64.encode(proof)).into())?;
    let theirs = attribute(&String::from_utf8_lossy(&verdict), "v=").and_then(|text| BASE64.decode(text).ok());
    let server_key = hmac::Key::new(mac, sign(&salted, "Server Key").as_ref());
    hmac::verify(&server_key, transcript.as_bytes(), &theirs.unwrap_or_default())
        .map_err(|_| Fault::Untrusted("the broker did not prove that it knows the password".into()))
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}
