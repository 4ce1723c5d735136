//! The flags that choose calls, which most commands share.

use anyhow::Result;
use clap::Args;
use clap::builder::{
    NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser,
};
use clap::error::ErrorKind;

use super::output;
use crate::fs;
use crate::live::{NodeFilter, Waiting};
use crate::model::{Choice, FileSystem, Filter, Layer, Op, Operation, Text};

const ALL: &str = "all";

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters (each can be repeated)")]
pub struct FilterArgs {
    /// Only these processes and their descendants
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only this job, by its scheduler's or Lustre's id
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    job: Vec<String>,
    /// Only these users, by name or uid
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    user: Vec<String>,
    /// Only the whole mount that holds this path, or has this source
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    mount: Vec<String>,
    /// Only these kinds of file system: lustre, ceph, gluster, nfs, gpfs, beegfs, or any type in
    /// /proc/self/mountinfo, such as xfs or fuse.sshfs
    #[arg(long, value_delimiter = ',', value_parser = file_system)]
    fs: Vec<FileSystem>,
    /// Only these operations, such as read,write; `all` adds permission, revalidate and seek
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    op: Vec<String>,
    /// Only these layers; views show each mount's top layer unless told
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = layer_names())]
    layer: Vec<String>,
    /// Only requests to these servers, such as scratch-OST0001 or osd.3
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    target: Vec<String>,
    /// Only these nodes
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    host: Vec<String>,
}

impl FilterArgs {
    /// Fails with a usage error if `--op` names an operation that no chosen layer has.
    pub fn to_filter(&self) -> Result<Filter> {
        let filter = self.with_any_op();
        // Each protocol has names of its own, so those of the `rpc` layer cannot be checked.
        if !filter.layers.asks_for(&Layer::Rpc) && filter.targets.is_empty() {
            filter.ops.named().iter().try_for_each(check_op)?;
        }
        Ok(filter)
    }

    /// The filter of a live command. Also fails for values that can match nothing on this node, and
    /// warns of those that match nothing yet. `job_variables` are the values of `--job-var`.
    pub fn on_this_node(&self, job_variables: &[String], waiting: Waiting) -> Result<NodeFilter> {
        let checked = NodeFilter::new(self.to_filter()?, job_variables, waiting)?;
        output::warn(&checked.warnings);
        Ok(checked)
    }

    pub fn of_mounts(mount: Vec<String>, layer: Vec<String>) -> Self {
        Self {
            mount,
            layer,
            ..Self::default()
        }
    }

    /// The filter with `--op` unchecked, for commands in which it may name a native counter.
    pub fn with_any_op(&self) -> Filter {
        let texts = |values: &[String]| values.iter().map(Text::from).collect();
        Filter {
            pids: self.pid.clone(),
            jobs: self.job.iter().flat_map(|jobs| split_jobs(jobs)).collect(),
            users: texts(&self.user),
            mounts: texts(&self.mount),
            file_systems: self.fs.clone(),
            ops: choice(&self.op, |name| Some(Op::new(name))),
            layers: choice(&self.layer, |name| {
                Layer::ALL.into_iter().find(|layer| layer.name() == name)
            }),
            targets: texts(&self.target),
            hosts: texts(&self.host),
            paths: Vec::new(),
        }
    }
}

fn file_system(name: &str) -> Result<FileSystem, &'static str> {
    fs::named(name).ok_or("give a type as `findmnt` shows it, such as lustre, nfs or fuse.sshfs")
}

/// A parser for `--fs`, which takes the name or an alias of any file system in `offered`.
pub fn file_systems(
    offered: impl Iterator<Item = &'static fs::Description>,
) -> impl TypedValueParser<Value = FileSystem> {
    let names = |it: &'static fs::Description| PossibleValue::new(it.id.name()).aliases(it.aliases);
    PossibleValuesParser::new(offered.map(names)).try_map(move |name| {
        let found = fs::ALL.iter().find(|it| names(it).matches(&name, true));
        found.map(|it| it.id).ok_or("no such file system")
    })
}

pub fn layer_names() -> PossibleValuesParser {
    let layers = Layer::ALL.into_iter().map(|layer| {
        PossibleValue::new(layer.name()).help(match layer {
            Layer::Vfs => "A call into the client's kernel entry points",
            Layer::Fop => "A request as a FUSE daemon serves it",
            Layer::Rpc => "A request to one server",
            Layer::Wait => {
                "Time blocked on a lock, an RPC slot, capabilities or another thread's call"
            }
            Layer::Aio => "An asynchronous read or write, until it completes",
        })
    });
    let all = PossibleValue::new(ALL).help("Every layer, side by side");
    PossibleValuesParser::new(layers.chain([all]))
}

fn choice<T>(names: &[String], parse: impl Fn(&str) -> Option<T>) -> Choice<T> {
    let names: Vec<_> = names
        .iter()
        .map(|name| name.trim().to_lowercase())
        .collect();
    if names.is_empty() {
        Choice::Default
    } else if names.iter().any(|name| name == ALL) {
        Choice::All
    } else {
        Choice::Named(names.iter().filter_map(|name| parse(name)).collect())
    }
}

/// A job's id may hold a comma itself, so only a list of numbers is taken apart.
pub fn split_jobs(jobs: &str) -> Vec<Text> {
    let is_number = |job: &str| {
        job.starts_with(|first: char| first.is_ascii_digit())
            && job
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b"_.+".contains(&byte))
    };
    if jobs.split(',').all(is_number) {
        jobs.split(',').map(Text::from).collect()
    } else {
        vec![jobs.into()]
    }
}

fn check_op(op: &Op) -> Result<(), clap::Error> {
    let name = op.stalled_in().unwrap_or(op.as_str());
    let known = || Operation::all().map(|known| known.name);
    if Operation::named(name).is_some() {
        return Ok(());
    }
    let meant = match name {
        "stat" | "fstat" | "lstat" | "statx" => Some("getattr"),
        "chmod" | "chown" | "truncate" | "utimes" => Some("setattr"),
        "getdents" | "getdents64" => Some("readdir"),
        _ => known()
            .map(|known| (strsim::damerau_levenshtein(known, name), known))
            .min()
            .filter(|(distance, _)| *distance <= 2)
            .map(|(_, known)| known),
    };
    let hint = meant
        .map(|meant| format!("; did you mean '{meant}'?"))
        .unwrap_or_default();
    let text = format!(
        "'{}' is no operation for --op{hint}\n\nThe operations are: {}.\n\
         For a request to a server, such as ost_write, add --layer rpc.\n",
        crate::escape::safe(name),
        known().collect::<Vec<_>>().join(", ")
    );
    Err(clap::Error::raw(ErrorKind::InvalidValue, text))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn filter(flags: &str) -> Result<Filter> {
        #[derive(Parser)]
        struct Command {
            #[command(flatten)]
            filter: FilterArgs,
        }
        let words = ["fstrace"].into_iter().chain(flags.split_whitespace());
        Command::try_parse_from(words)?.filter.to_filter()
    }

    #[test]
    fn flags_give_the_same_filter_again() {
        let first = filter(
            "--pid 1,2 --job 7,8_1 --job a,b --user 0 --mount /a,b --fs cephfs \
             --op READ,write --layer vfs,RPC --target osd.1 --host n1",
        )
        .unwrap();
        assert_eq!(first.jobs, ["7", "8_1", "a,b"]);
        assert_eq!(first.mounts, ["/a,b"]);
        assert_eq!(first.ops.named(), [Op::new("read"), Op::new("write")]);
        assert_eq!(first.layers.named(), [Layer::Vfs, Layer::Rpc]);
        assert_eq!(filter(&first.flags().join(" ")).unwrap(), first);
    }

    #[test]
    fn all_asks_for_everything_and_leaves_nothing_out() {
        let filter = filter("--op all --layer vfs,all").unwrap();
        assert!(filter.ops.asks_for(&Op::new("seek")) && filter.layers.asks_for(&Layer::Rpc));
        assert!(filter.flags().is_empty());
    }

    #[test]
    fn an_unknown_operation_gets_a_hint() {
        let error = |flags| filter(flags).unwrap_err().to_string();
        assert!(error("--op wirte").contains("did you mean 'write'"));
        assert!(error("--op stat").contains("did you mean 'getattr'"));
        assert!(error("--op ost_write").contains("add --layer rpc"));
        assert!(filter("--op ost_write --layer rpc").is_ok());
    }
}
