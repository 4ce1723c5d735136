//! Looks users up wherever the node keeps them. Any look-up may wait for LDAP, or hang.
//!
//! A static binary's C library reads only the files in /etc, where a cluster's users seldom are. So
//! a static build also asks the node's `getent`, which goes by nsswitch.conf.

use std::ffi::CString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::{Gid, Uid, User, getgrouplist};

#[derive(Debug, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub home: PathBuf,
}

impl Account {
    /// Looks `user` up as a name, or else as a uid.
    pub fn find(user: &str) -> Option<Self> {
        let by_name = User::from_name(user).ok().flatten().map(Self::from);
        by_name.or_else(|| match user.parse() {
            Ok(uid) => Self::of_uid(uid),
            Err(_) => Self::parse(&getent("passwd", user)?),
        })
    }

    pub fn of_uid(uid: u32) -> Option<Self> {
        let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
        user.map(Self::from)
            .or_else(|| Self::parse(&getent("passwd", &uid.to_string())?))
    }

    /// All of the user's groups. A user of /etc/passwd may have some in LDAP too.
    pub fn groups(&self) -> anyhow::Result<Vec<Gid>> {
        let mut groups = getgrouplist(&CString::new(self.name.clone())?, self.gid)?;
        let listed = getent("initgroups", &self.name).unwrap_or_default();
        groups.extend(groups_in(&listed, &self.name));
        groups.sort_unstable_by_key(|gid| gid.as_raw());
        groups.dedup();
        Ok(groups)
    }

    /// Parses a line such as `alice:*:5001:500:Alice:/home/alice:/bin/sh`.
    fn parse(line: &str) -> Option<Self> {
        let [name, _, uid, gid, .., home, _] = line.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            name: name.to_owned(),
            uid: Uid::from_raw(uid.parse().ok()?),
            gid: Gid::from_raw(gid.parse().ok()?),
            home: home.into(),
        })
    }
}

impl From<User> for Account {
    fn from(user: User) -> Self {
        Self {
            name: user.name,
            uid: user.uid,
            gid: user.gid,
            home: user.dir,
        }
    }
}

/// `line` is the user's name, which may hold spaces, and then the numbers of the groups.
fn groups_in(line: &str, name: &str) -> impl Iterator<Item = Gid> {
    let numbers = line.strip_prefix(name).unwrap_or_default();
    let gids = numbers.split_whitespace().filter_map(|it| it.parse().ok());
    gids.map(Gid::from_raw)
}

fn getent(database: &str, key: &str) -> Option<String> {
    if !cfg!(target_feature = "crt-static") {
        return None;
    }
    let output = Command::new("/usr/bin/getent")
        .args(["--", database, key])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().next().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn getents_lines_are_read() {
        let account = Account::parse("ann 7:*:5001:500:Ann, room 1:2:/home/ann:/bin/sh").unwrap();
        let expected = Account {
            name: "ann 7".into(),
            uid: Uid::from_raw(5001),
            gid: Gid::from_raw(500),
            home: "/home/ann".into(),
        };
        assert_eq!(account, expected);
        let groups = Vec::from_iter(groups_in("ann 7        600 601", &account.name));
        assert_eq!(groups, [600, 601].map(Gid::from_raw));
        assert_eq!(Account::parse("ann:*:x:500::/:/bin/sh"), None);
    }
}
