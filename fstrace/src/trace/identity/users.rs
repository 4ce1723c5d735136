//! Takes uids and gives users' names. A look-up may wait for LDAP or a hung file system, so it runs
//! on another thread and never holds up a run.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Account;
use crate::bounded::{self, Answer};
use crate::model::Text;
use crate::trace::backoff::Backoff;

/// How long a new user's name is waited for.
const LIMIT: Duration = Duration::from_millis(300);
/// A look-up that takes this long is left behind, and tried again.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(30);
/// The pause after a first look-up fails. LDAP may only have been down for a moment.
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// A name is checked this often, since users are renamed and uids are used again.
const REFRESH: Duration = Duration::from_secs(600);

pub struct UserNames {
    users: HashMap<u32, UserName>,
    look_up: LookUp,
    /// The look-ups under way, each with its start.
    awaited: HashMap<u32, (Answer<Option<Text>>, Instant)>,
}

type LookUp = Arc<dyn Fn(u32) -> Option<Text> + Send + Sync>;

struct UserName {
    /// The last name that a look-up found.
    name: Option<Text>,
    look_ups: Backoff,
}

impl UserNames {
    pub fn new() -> Self {
        Self::asking(Arc::new(|uid| Some(Account::of_uid(uid)?.name.into())))
    }

    fn asking(look_up: LookUp) -> Self {
        Self {
            users: HashMap::new(),
            look_up,
            awaited: HashMap::new(),
        }
    }

    /// The name as last found. Waits a moment for a new user's, unless another look-up is pending.
    pub fn get(&mut self, uid: u32, now: Instant) -> Option<Text> {
        const MOST_USERS: usize = 65536;
        self.receive(Duration::ZERO, now);
        let is_new = !self.users.contains_key(&uid);
        if is_new && self.users.len() >= MOST_USERS {
            return None;
        }
        let user = self.users.entry(uid).or_insert(UserName {
            name: None,
            look_ups: Backoff::new(FIRST_RETRY, REFRESH),
        });
        if !self.awaited.contains_key(&uid) && user.look_ups.take_turn(now) {
            let look_up = Arc::clone(&self.look_up);
            self.awaited
                .insert(uid, (bounded::spawn(move || look_up(uid)), now));
            if is_new && self.awaited.len() == 1 {
                self.receive(LIMIT, now);
            }
        }
        self.users.get(&uid)?.name.clone()
    }

    /// Takes in the answers, and waits up to `limit` for each.
    fn receive(&mut self, limit: Duration, now: Instant) {
        self.awaited.retain(|uid, (answer, since)| {
            let answer = answer.recv_timeout(limit);
            let is_pending = answer == Err(oneshot::RecvTimeoutError::Timeout);
            if let (Ok(Some(name)), Some(user)) = (answer, self.users.get_mut(uid)) {
                (user.name, user.look_ups) = (Some(name), Backoff::new(REFRESH, REFRESH));
                user.look_ups.take_turn(now);
            }
            is_pending && now - *since < GIVEN_UP_AFTER
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_look_up_is_tried_again_and_costs_no_known_name() {
        let directory = std::sync::Mutex::new([None, Some("ann"), None, Some("anne")].into_iter());
        let mut names = UserNames::asking(Arc::new(move |_| {
            directory.lock().ok()?.next()?.map(Text::from)
        }));
        let start = Instant::now();
        let mut name_after = |time: Duration| {
            names.get(7, start + time);
            names.receive(Duration::from_secs(60), start + time);
            names.get(7, start + time)
        };
        assert_eq!(name_after(Duration::ZERO), None);
        assert_eq!(name_after(FIRST_RETRY / 2), None);
        assert_eq!(name_after(FIRST_RETRY).unwrap(), "ann");
        assert_eq!(name_after(REFRESH / 2).unwrap(), "ann");
        assert_eq!(name_after(2 * REFRESH).unwrap(), "ann");
        assert_eq!(name_after(4 * REFRESH).unwrap(), "anne");
    }
}
