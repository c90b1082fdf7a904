//! GitHub's signature, and that of Standard Webhooks.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const GITHUB: &str = "x-hub-signature-256";
pub const STANDARD: &str = "webhook-signature";
/// How far the time of a Standard Webhooks delivery may be from now, in seconds. Its own libraries allow as much.
const TOLERANCE: u64 = 5 * 60;

fn is_signed(key: &[u8], parts: &[&[u8]], mut signatures: impl Iterator<Item = Vec<u8>>) -> bool {
    let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(key) else { return false };
    parts.iter().for_each(|part| mac.update(part));
    signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok())
}

/// Returns the sender's id for the delivery, which may be empty. `now` is in seconds since 1970.
pub fn verify<'a>(
    secret: &str,
    headers: &'a BTreeMap<String, String>,
    body: &[u8],
    now: u64,
) -> Result<&'a str, &'static str> {
    const WRONG: &str = "the signature does not match the webhook's secret";
    let header = |name: &str| headers.get(name).map_or("", |value| value.trim());
    if headers.contains_key(STANDARD) {
        let (id, time) = (header("webhook-id"), header("webhook-timestamp"));
        let key =
            BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).map_err(|_| WRONG)?;
        let offered = header(STANDARD)
            .split(' ')
            .filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
        if key.is_empty() || !is_signed(&key, &[id.as_bytes(), b".", time.as_bytes(), b".", body], offered) {
            return Err(WRONG);
        }
        let is_recent = time.parse().is_ok_and(|time: u64| time.abs_diff(now) <= TOLERANCE);
        return if is_recent { Ok(id) } else { Err("webhook-timestamp is more than 5 minutes from now") };
    }
    if !headers.contains_key(GITHUB) {
        return Err("sign the body, in the header X-Hub-Signature-256 or webhook-signature");
    }
    let offered = header(GITHUB).strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    is_signed(secret.as_bytes(), &[body], offered.into_iter())
        .then(|| header("x-github-delivery"))
        .ok_or(WRONG)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(secret: &str, headers: &[(&str, &str)], body: &str, now: u64) -> Result<String, &'static str> {
        let headers = headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        verify(secret, &headers, body.as_bytes(), now).map(Into::into)
    }

    /// From GitHub's page "Validating webhook deliveries".
    #[test]
    fn githubs_example_passes_and_nothing_near_it() {
        let (secret, body) = ("It's a Secret to Everybody", "Hello, World!");
        let good = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert_eq!(check(secret, &[(GITHUB, good), ("x-github-delivery", "7")], body, 0), Ok("7".into()));
        assert!(check("another", &[(GITHUB, good)], body, 0).is_err());
        assert!(check(secret, &[(GITHUB, good)], "Hello, World!\n", 0).is_err());
        for bad in ["", "sha256=", &good[..39], &good[7..], "sha256=é"] {
            assert!(check(secret, &[(GITHUB, bad)], body, 0).is_err(), "{bad}");
        }
        assert!(check(secret, &[], body, 0).is_err());
    }

    /// From the tests of the Standard Webhooks libraries.
    #[test]
    fn the_standards_example_passes_while_it_is_recent() {
        let (secret, body) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", r#"{"test": 2432232314}"#);
        let (id, time, good) = (
            "msg_p5jXN8AQM9LWM0D4loKWxJek",
            1_614_265_330,
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
        );
        let sent = |id: &str, signature: &str, now| {
            check(
                secret,
                &[("webhook-id", id), ("webhook-timestamp", "1614265330"), (STANDARD, signature)],
                body,
                now,
            )
        };
        assert_eq!(sent(id, good, time + 300), Ok(id.into()));
        assert!(sent(id, &format!("v1,AAAA v2,x {good}"), time).is_ok());
        assert!(sent(id, good, time + 301).is_err() && sent(id, good, time - 301).is_err());
        assert!(sent("another", good, time).is_err() && sent(id, &good.replace("v1", "v2"), time).is_err());
    }
}
