//! `fstrace completions` and `fstrace man`, both made from the commands' own help.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{help, output};

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace completions bash > /usr/share/bash-completion/completions/fstrace
  fstrace completions zsh > /usr/share/zsh/site-functions/_fstrace
  fstrace completions fish > ~/.config/fish/completions/fstrace.fish")]
pub struct CompletionsArgs {
    /// The shell that is to complete commands and flags
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut public(), "fstrace", &mut script);
        print(&script)
    }
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  fstrace man | man -l -
  fstrace man > /usr/local/share/man/man8/fstrace.8")]
pub struct ManArgs {}

impl ManArgs {
    pub fn run(self) -> Result<ExitCode> {
        print(page()?.as_bytes())
    }
}

fn print(text: &[u8]) -> Result<ExitCode> {
    (io::stdout().write_all(text)).or_else(|error| output::ignore_closed_pipe(error.into()))?;
    Ok(ExitCode::SUCCESS)
}

/// The command line without its hidden commands, which completion scripts would otherwise offer.
fn public() -> Command {
    let all = help::whole();
    Command::new("fstrace")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|it| !it.is_hide_set()))
}

/// One page, with a section for each command.
fn page() -> io::Result<String> {
    let mut root = public().disable_help_subcommand(true);
    root.build();
    let man = Man::new(root.clone()).section("8");
    let mut text = Vec::new();
    man.render_title(&mut text)?;
    man.render_name_section(&mut text)?;
    man.render_synopsis_section(&mut text)?;
    man.render_options_section(&mut text)?;
    let mut page = String::from_utf8_lossy(&text).into_owned();
    for command in root.get_subcommands() {
        page += &section(command)?;
    }
    let status = "0 on success, 1 on a failure and 2 on a wrong call. \
                  With a COMMAND, record passes on its status.";
    page += &Roff::new()
        .control("SH", ["EXIT STATUS"])
        .text([roman(status)])
        .to_roff();
    Ok(page)
}

fn section(command: &Command) -> io::Result<String> {
    let about = command.get_about().map(ToString::to_string);
    let usage = command.clone().render_usage().to_string();
    let mut head = Roff::new();
    head.control("SH", [&*command.get_name().to_uppercase()])
        .text([bold(usage.trim_start_matches("Usage: "))])
        .control("PP", [])
        .text([roman(about.unwrap_or_default() + ".")]);
    let mut options = Vec::new();
    Man::new(command.clone()).render_options_section(&mut options)?;
    let options = String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ");

    let mut examples = Roff::new();
    examples.control("SS", ["EXAMPLES"]).control("nf", []);
    let after = command.get_after_help().map(ToString::to_string);
    for line in after.unwrap_or_default().lines().skip(1) {
        examples.text([roman(line.trim())]);
    }
    examples.control("fi", []);
    Ok(head.to_roff() + &options + &examples.to_roff())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_a_section() {
        let page = page().unwrap();
        for command in public().get_subcommands() {
            let name = command.get_name();
            let after = command.get_after_help().map(ToString::to_string);
            let after = after.unwrap_or_default();
            assert!(after.starts_with("Examples:\n"), "{name} has no examples");
            assert!(after.contains(&format!("fstrace {name}")), "{name}");
            assert!(page.contains(&format!(".SH {}\n", name.to_uppercase())));
        }
    }

    #[test]
    fn completions_offer_flags_but_no_hidden_command() {
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut public(), "fstrace", &mut script);
            let script = String::from_utf8(script).unwrap();
            assert!(script.contains("histogram"));
            assert!(!script.contains(crate::fs::gluster::sources::client::CLIENT_COMMAND));
        }
    }
}
