//! Users' names. A lookup may go to LDAP or a hung file system, so it never holds up a run.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use nix::unistd::{Uid, User};

use crate::model::Text;

const LIMIT: Duration = Duration::from_millis(300);

pub struct UserNames {
    /// Nothing while a name is unknown or still awaited.
    names: HashMap<u32, Option<Text>>,
    awaited: usize,
    questions: Sender<u32>,
    answers: Receiver<(u32, Option<Text>)>,
}

impl UserNames {
    pub fn new() -> Self {
        let (questions, asked) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let serve = move || {
            asked
                .into_iter()
                .try_for_each(|uid| answer.send((uid, look_up(uid))))
        };
        let _ = std::thread::Builder::new().spawn(serve);
        Self {
            names: HashMap::new(),
            awaited: 0,
            questions,
            answers,
        }
    }

    /// Waits a moment for a new user's name, unless an earlier one is still awaited.
    pub fn get(&mut self, uid: u32) -> Option<Text> {
        const MOST_USERS: usize = 65536;
        while self.receive(Duration::ZERO) {}
        if !self.names.contains_key(&uid)
            && self.names.len() < MOST_USERS
            && self.questions.send(uid).is_ok()
        {
            self.names.insert(uid, None);
            self.awaited += 1;
            if self.awaited == 1 {
                self.receive(LIMIT);
            }
        }
        self.names.get(&uid)?.clone()
    }

    fn receive(&mut self, limit: Duration) -> bool {
        let Some((uid, name)) = (self.awaited > 0)
            .then(|| self.answers.recv_timeout(limit).ok())
            .flatten()
        else {
            return false;
        };
        self.names.insert(uid, name);
        self.awaited -= 1;
        true
    }
}

fn look_up(uid: u32) -> Option<Text> {
    if let Ok(Some(user)) = User::from_uid(Uid::from_raw(uid)) {
        return Some(user.name.into());
    }
    // A static binary reads only /etc/passwd, where a cluster's users seldom are.
    if !cfg!(target_feature = "crt-static") {
        return None;
    }
    let mut getent = Command::new("/usr/bin/getent");
    let entry = getent
        .args(["passwd", &uid.to_string()])
        .stdin(Stdio::null())
        .output()
        .ok()?
        .stdout;
    Some(String::from_utf8_lossy(&entry).split_once(':')?.0.into())
}
