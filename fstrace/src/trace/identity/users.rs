//! Users' names. A look-up may go to LDAP or a hung file system, so it never holds up a run.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::Account;
use crate::bounded;
use crate::model::Text;
use crate::trace::backoff::Backoff;

/// How long a new user's name is waited for.
const LIMIT: Duration = Duration::from_millis(300);
/// A look-up that takes this long is left behind, so that other users get their turn.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(30);
/// LDAP may only have been down for a moment.
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// A name is checked this often, since users are renamed and uids are used again.
const REFRESH: Duration = Duration::from_secs(600);

pub struct UserNames {
    users: HashMap<u32, User>,
    awaited: usize,
    questions: Sender<u32>,
    answers: Receiver<(u32, Option<Text>)>,
}

struct User {
    /// The last that was found.
    name: Option<Text>,
    is_awaited: bool,
    look_ups: Backoff,
}

impl UserNames {
    pub fn new() -> Self {
        Self::asking(|uid| {
            let account = bounded::run(GIVEN_UP_AFTER, move || Account::of_uid(uid));
            Some(account??.name.into())
        })
    }

    fn asking(mut look_up: impl FnMut(u32) -> Option<Text> + Send + 'static) -> Self {
        let (questions, asked) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let serve = move || {
            asked
                .into_iter()
                .try_for_each(|uid| answer.send((uid, look_up(uid))))
        };
        let _ = std::thread::Builder::new().spawn(serve);
        Self {
            users: HashMap::new(),
            awaited: 0,
            questions,
            answers,
        }
    }

    /// Waits a moment for a new user's name, unless an earlier one is still awaited.
    pub fn get(&mut self, uid: u32, now: Instant) -> Option<Text> {
        const MOST_USERS: usize = 65536;
        while self.receive(Duration::ZERO, now) {}
        let is_new = !self.users.contains_key(&uid);
        if is_new && self.users.len() >= MOST_USERS {
            return None;
        }
        let user = self.users.entry(uid).or_insert(User {
            name: None,
            is_awaited: false,
            look_ups: Backoff::new(FIRST_RETRY, REFRESH),
        });
        if !user.is_awaited && user.look_ups.take_turn(now) && self.questions.send(uid).is_ok() {
            user.is_awaited = true;
            self.awaited += 1;
            if is_new && self.awaited == 1 {
                self.receive(LIMIT, now);
            }
        }
        self.users.get(&uid)?.name.clone()
    }

    fn receive(&mut self, limit: Duration, now: Instant) -> bool {
        let Some((uid, name)) = (self.awaited > 0)
            .then(|| self.answers.recv_timeout(limit).ok())
            .flatten()
        else {
            return false;
        };
        self.awaited -= 1;
        if let Some(user) = self.users.get_mut(&uid) {
            user.is_awaited = false;
            if name.is_some() {
                (user.name, user.look_ups) = (name, Backoff::new(REFRESH, REFRESH));
                user.look_ups.take_turn(now);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_look_up_is_tried_again_and_costs_no_known_name() {
        let mut directory = [None, Some("ann"), None, Some("anne")].into_iter();
        let mut names = UserNames::asking(move |_| directory.next()?.map(Text::from));
        let start = Instant::now();
        let mut name_after = |time: Duration| {
            names.get(7, start + time);
            while names.receive(Duration::from_secs(60), start + time) {}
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
