//! What each command's help shows. `-h` fits a screen, and `--help` has every flag that means
//! something to the command. Neither changes which flags are taken.

use std::ffi::OsString;

use clap::{Arg, Command, CommandFactory};

use super::Cli;

/// Commands share groups of flags. These do nothing in one, but scripts may give them.
const UNUSED: [(&str, &str); 6] = [
    ("why", "wait"),
    (
        "iostat",
        "no-paths no-files max-files source stats-interval ceph-id ceph-cluster ceph-conf ceph-keyring mds-rank client-id client-ip gluster-version",
    ),
    ("record", "host"),
    ("blocked", "host"),
    ("serve", "host"),
    (
        "doctor",
        "slow no-paths no-files max-files wait mds-rank client-id client-ip tz",
    ),
];

/// A flag, and one line on it.
type BriefFlag = (&'static str, &'static str);

const FROM: BriefFlag = ("from", "Start here: 14:05, \"yesterday 14:05\", \"2h ago\"");
const TO: BriefFlag = ("to", "End here");
const JOB: BriefFlag = ("job", "Only this job");
const MOUNT: BriefFlag = ("mount", "Only the mount that holds this path");
const LAYER: BriefFlag = ("layer", "With `all`, the requests to each server too");
const TOP: BriefFlag = ("top", "Only the first N rows");
const JSON: BriefFlag = ("format", "table or json");

/// What most people need, the most needed first.
const BRIEF: [(&str, &[BriefFlag]); 10] = [
    (
        "why",
        &[
            ("as", "Run COMMAND as this user"),
            FROM,
            TO,
            ("output", "Write to a file: .txt, .json or .html"),
        ],
    ),
    (
        "top",
        &[
            JOB,
            MOUNT,
            LAYER,
            FROM,
            ("interval", "The length of an interval [default: 1s]"),
        ],
    ),
    (
        "iostat",
        &[
            ("by", "Split by job, pid, comm, user or target"),
            JOB,
            MOUNT,
            FROM,
            TO,
            JSON,
        ],
    ),
    (
        "record",
        &[
            ("output", "The capture; a name in .gz is compressed"),
            ("duration", "End after this long, such as 30s"),
            JOB,
            MOUNT,
            LAYER,
            ("slow", "List calls from this long on [default: 10ms]"),
        ],
    ),
    (
        "blocked",
        &[
            ("stack", "Show each thread's kernel stack"),
            JOB,
            MOUNT,
            JSON,
        ],
    ),
    (
        "serve",
        &[
            ("listen", "For Prometheus [default: 127.0.0.1:9859]"),
            ("web.config.file", "TLS and passwords"),
            ("keep", "Keep jobs' captures and a history here"),
            ("max-size", "The most that is kept [default: 1G]"),
            LAYER,
        ],
    ),
    (
        "doctor",
        &[
            ("check", "Prove the counts with known calls in this folder"),
            MOUNT,
            LAYER,
            JSON,
        ],
    ),
    (
        "report",
        &[
            ("by", "A row for each job, pid, op, target, file, host…"),
            JOB,
            ("op", "Only these operations, such as read,write"),
            FROM,
            TO,
            TOP,
            ("output", "To a file: .html, .csv, .json, .parquet, .trace"),
            ("redact", "Replace every name, for a vendor"),
        ],
    ),
    (
        "stats",
        &[
            ("since", "Show the change since these saved counters"),
            ("interval", "Read again this often, and show the change"),
            JOB,
            ("top", "Only each target's N busiest jobs"),
            ("format", "table, json or csv"),
        ],
    ),
    (
        "diff",
        &[
            ("by", "A row for each job, op, target, host…"),
            FROM,
            TO,
            ("against", "Compare with as long a time from here on"),
            TOP,
        ],
    ),
];

const BRIEF_EXAMPLES: usize = 3;

pub fn whole() -> Command {
    UNUSED
        .into_iter()
        .fold(Cli::command(), |all, (name, flags)| {
            let is_unused = |arg: &Arg| flags.split(' ').any(|flag| arg.get_long() == Some(flag));
            all.mut_subcommand(name, |it| {
                it.mut_args(|arg| if is_unused(&arg) { arg.hide(true) } else { arg })
            })
        })
}

pub fn for_arguments(mut arguments: impl Iterator<Item = OsString>) -> Command {
    match arguments.any(|it| it == "-h") {
        true => BRIEF.into_iter().fold(whole(), |all, (name, flags)| {
            all.mut_subcommand(name, |it| brief(it, flags))
        }),
        false => whole(),
    }
}

fn brief(command: Command, flags: &[BriefFlag]) -> Command {
    let examples = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let without_remark =
        |line: &str| format!("  {}\n", line.trim().split("  ").next().unwrap_or(line));
    let examples = String::from_iter(
        examples
            .lines()
            .skip(1)
            .take(BRIEF_EXAMPLES)
            .map(without_remark),
    );
    let last_words = format!(
        "Examples:\n{examples}\n`fstrace {} --help` has every flag.",
        command.get_name()
    );
    let command = command
        .after_help(last_words)
        .help_template("{about}\n\n{usage-heading} {usage}\n\n{options}{after-help}");
    command.mut_args(
        |arg| match flags.iter().position(|it| arg.get_long() == Some(it.0)) {
            Some(at) => {
                let takes_a_value = arg.get_action().takes_values();
                let arg = arg.help(flags[at].1).long_help(None).display_order(at);
                arg.hide_default_value(takes_a_value)
                    .hide_possible_values(takes_a_value)
            }
            None if arg.is_positional() => arg,
            None => arg.hide(true),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_that_is_named_here_exists() {
        let all = Cli::command();
        let unused = UNUSED.map(|(name, flags)| (name, Vec::from_iter(flags.split(' '))));
        let brief = BRIEF.map(|(name, flags)| (name, Vec::from_iter(flags.iter().map(|it| it.0))));
        for (name, flags) in unused.into_iter().chain(brief) {
            let known = all.find_subcommand(name).unwrap().get_arguments();
            let known = Vec::from_iter(known.filter_map(Arg::get_long));
            assert!(
                flags.iter().all(|it| known.contains(it)),
                "{name}: {flags:?}"
            );
        }
    }

    #[test]
    fn brief_help_fits_a_screen() {
        for name in BRIEF.map(|it| Some(it.0)).into_iter().chain([None]) {
            let arguments = Vec::from_iter(
                ["fstrace"]
                    .into_iter()
                    .chain(name)
                    .chain(["-h"])
                    .map(OsString::from),
            );
            let command = for_arguments(arguments.iter().cloned()).term_width(80);
            let help = command
                .try_get_matches_from(arguments)
                .unwrap_err()
                .to_string();
            assert!(
                help.lines().count() < 24 && help.contains("Usage"),
                "{help}"
            );
            assert!(help.lines().all(|it| it.chars().count() <= 80), "{help}");
        }
    }
}
