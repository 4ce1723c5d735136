//! Takes a request's `Authorization` header, and tells whether it has a user's password.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::http::HeaderValue;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use tokio::sync::Mutex;

use crate::bounded;

const MOST_REMEMBERED: usize = 100;

/// By user.
pub struct PasswordHashes(BTreeMap<String, String>);

impl PasswordHashes {
    pub fn new(hashes: BTreeMap<String, String>) -> Result<Self> {
        ensure!(!hashes.is_empty(), "basic_auth_users names no user");
        for (user, hash) in &hashes {
            ensure!(
                hash.parse::<bcrypt::HashParts>().is_ok(),
                "the password of {user} is no bcrypt hash; make one with `htpasswd -nBC 10 {user}`"
            );
        }
        Ok(Self(hashes))
    }
}

/// bcrypt is slow on purpose. So one check runs at a time, on a thread of its own, and a right
/// password is not checked again.
#[derive(Default)]
pub struct PasswordChecker {
    turn: Arc<Mutex<()>>,
    /// Digests of a hash with its password.
    right: Mutex<VecDeque<Vec<u8>>>,
}

impl PasswordChecker {
    pub async fn admits(&self, hashes: &PasswordHashes, header: Option<&HeaderValue>) -> bool {
        let Some((user, password)) = header.and_then(credentials) else {
            return false;
        };
        // An unknown user is refused as slowly as a known one.
        let own = hashes.0.get(&user);
        let Some(hash) = own.or(hashes.0.values().next()).cloned() else {
            return false;
        };
        let seal = digest(&SHA256, format!("{hash}:{user}:{password}").as_bytes())
            .as_ref()
            .to_vec();
        if own.is_some() && self.right.lock().await.contains(&seal) {
            return true;
        }
        // The thread keeps the turn, even if the client has gone.
        let turn = self.turn.clone().lock_owned().await;
        let check = bounded::spawn(move || {
            let _turn = turn;
            bcrypt::verify(password, &hash).unwrap_or(false)
        });
        let is_right = check.await == Ok(true) && own.is_some();
        if is_right {
            let mut right = self.right.lock().await;
            right.truncate(MOST_REMEMBERED - 1);
            right.push_front(seal);
        }
        is_right
    }
}

fn credentials(header: &HeaderValue) -> Option<(String, String)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = text.split_once(':')?;
    scheme
        .eq_ignore_ascii_case("basic")
        .then(|| (user.to_owned(), password.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hashes(password: &str) -> PasswordHashes {
        PasswordHashes::new([("alice".to_owned(), bcrypt::hash(password, 4).unwrap())].into())
            .unwrap()
    }

    #[tokio::test]
    async fn only_a_users_present_password_is_admitted() {
        let (checker, old, new) = (PasswordChecker::default(), hashes("a:b"), hashes("c"));
        for (hashes, given, is_admitted) in [
            (&old, "alice:a:b", true),
            (&old, "alice:a:b", true),
            (&old, "bob:a:b", false),
            (&old, "alice:", false),
            (&old, "alice", false),
            (&new, "alice:a:b", false),
            (&new, "alice:c", true),
        ] {
            let header = format!("Basic {}", BASE64_STANDARD.encode(given))
                .parse()
                .unwrap();
            assert_eq!(
                checker.admits(hashes, Some(&header)).await,
                is_admitted,
                "{given}"
            );
        }
        assert!(!checker.admits(&old, None).await);
    }
}
