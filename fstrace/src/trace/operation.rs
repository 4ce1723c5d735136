//! Turns the numbers under which the probes count into layers, operations and outcomes.

use fstrace_common::count::{Call, MISSING, layer};
use nix::errno::Errno;

use super::client::Client;
use crate::model::{Layer, Op, Operation, Outcome, Text};

/// An operation of the `vfs` or `wait` layer, as its place in the model's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpCode(pub u16);

impl OpCode {
    /// In a constant, a misspelt name fails the build.
    pub const fn named(name: &str) -> Self {
        let mut code = 0;
        while let Some(known) = Self(code).name() {
            if known.eq_ignore_ascii_case(name) {
                return Self(code);
            }
            code += 1;
        }
        panic!("no such operation");
    }

    const fn name(self) -> Option<&'static str> {
        let (index, files) = (self.0 as usize, Operation::ON_FILES.len());
        if index < files {
            Some(Operation::ON_FILES[index].name)
        } else if index - files < Operation::WAITS.len() {
            Some(Operation::WAITS[index - files].name)
        } else {
            None
        }
    }

    pub fn op(self) -> Op {
        Op::new(self.name().unwrap_or("unknown"))
    }
}

pub fn layer_of(call: &Call) -> Layer {
    match call.layer {
        layer::VFS => Layer::Vfs,
        layer::WAIT => Layer::Wait,
        layer::FOP => Layer::Fop,
        layer::AIO => Layer::Aio,
        _ => Layer::Rpc,
    }
}

/// `client` is the client of the call's mount.
pub fn op_of(call: &Call, client: &Client) -> Op {
    let name = match call.layer {
        layer::VFS | layer::WAIT | layer::AIO => OpCode(call.op).name(),
        layer::FOP => client.daemon_requests.and_then(|it| (it.name)(call.op)),
        layer::DAEMON_RPC => client
            .daemon
            .and_then(|it| (it.protocol()?.request_name)(call.op)),
        other => client.protocol(other).and_then(|it| (it.request)(call.op)),
    };
    name.map_or_else(|| Op::new(&format!("op_{}", call.op)), Op::new)
}

pub fn outcome_of(call: &Call) -> Outcome {
    let name = match call.errno {
        0 => return Outcome::Ok,
        MISSING => return Outcome::Missing,
        // The kernel's internal errors, which it retries or turns into others before a process sees
        // them.
        512 => "ERESTARTSYS".into(),
        513 => "ERESTARTNOINTR".into(),
        514 => "ERESTARTNOHAND".into(),
        515 => "ENOIOCTLCMD".into(),
        518 => "EOPENSTALE".into(),
        524 => "ENOTSUPP".into(),
        errno => match Errno::from_raw(errno.into()) {
            Errno::UnknownErrno => format!("E{errno}"),
            known => format!("{known:?}"),
        },
    };
    Outcome::Error(Text::from(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::{ceph::CEPH, gluster::GLUSTER, tracing::client};

    #[test]
    fn errors_and_operations_have_names_even_when_unknown() {
        let outcome = |errno| {
            outcome_of(&Call {
                errno,
                ..Call::default()
            })
        };
        assert_eq!(outcome(122), Outcome::Error("EDQUOT".into()));
        assert_eq!(outcome(4000), Outcome::Error("E4000".into()));
        assert_eq!(outcome(MISSING), Outcome::Missing);
        let op = |fs, layer, op| {
            let call = Call {
                layer,
                op,
                ..Call::default()
            };
            op_of(&call, &client(fs)).to_string()
        };
        assert_eq!(
            op(CEPH, layer::WAIT, OpCode::named("dir_lock").0),
            "dir_lock"
        );
        assert_eq!(
            [
                op(CEPH, layer::FIRST_PROTOCOL, 0x1201),
                op(CEPH, layer::FIRST_PROTOCOL + 1, 0x1201)
            ],
            ["mknod", "read"]
        );
        assert_eq!(op(GLUSTER, layer::FOP, 900), "op_900");
    }
}
