//! Derives the key for one secret and scope. That takes four HMACs and the scope changes daily,
//! so each thread remembers its last few, which needs no lock.

use std::cell::RefCell;
use std::collections::VecDeque;

use ring::hmac::{self, HMAC_SHA256};

const REMEMBERED: usize = 16;

struct Derived {
    secret: String,
    scope: String,
    key: hmac::Key,
}

thread_local! {
    static RECENT: RefCell<VecDeque<Derived>> = const { RefCell::new(VecDeque::new()) };
}

/// `scope` is `date/region/service/aws4_request`.
pub(crate) fn signing_key(secret: &str, scope: &str) -> hmac::Key {
    RECENT.with_borrow_mut(|recent| {
        if let Some(known) = recent.iter().find(|it| it.scope == scope && it.secret == secret) {
            return known.key.clone();
        }
        let key = derive(secret, scope);
        recent.truncate(REMEMBERED - 1);
        recent.push_front(Derived { secret: secret.into(), scope: scope.into(), key: key.clone() });
        key
    })
}

fn derive(secret: &str, scope: &str) -> hmac::Key {
    let root = hmac::Key::new(HMAC_SHA256, format!("AWS4{secret}").as_bytes());
    scope.split('/').fold(root, |key, part| {
        hmac::Key::new(HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref())
    })
}
