//! A real terminal: a shell in a tmux server of its own.

use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{Process, fstrace, wait_until};

pub struct Terminal(TempDir);

impl Terminal {
    /// Of 80 by 24. In its shell, `$FSTRACE` is the binary under test.
    pub fn open() -> Result<Self> {
        let terminal = Self(tempfile::tempdir()?);
        let mut command = terminal.command();
        command.env("FSTRACE", fstrace().get_program());
        command.envs([("PS1", "ready> "), ("TZ", "UTC"), ("SHELL", "/bin/sh")]);
        command.env_remove("NO_COLOR").env_remove("TMUX");
        Process::output(command.args(["new-session", "-d", "-x", "80", "-y", "24", "sh", "-i"]))?;
        terminal.wait_for("ready>")?;
        Ok(terminal)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path().join("socket"));
        command
    }

    pub fn tmux(&self, args: &[&str]) -> Result<String> {
        Process::output(self.command().args(args))
    }

    /// By tmux's names, such as `Enter`.
    pub fn press(&self, key: &str) -> Result<()> {
        self.tmux(&["send-keys", key]).map(drop)
    }

    /// Starts a command line, whose end [`Terminal::wait_until_restored`] waits for.
    pub fn run(&self, line: &str) -> Result<()> {
        let line = format!(
            r#"was=$(stty -g); {line}; echo "status=$? same=$([ "$was" = "$(stty -g)" ]; echo $?)""#
        );
        self.tmux(&["send-keys", "-l", &line])?;
        self.press("Enter")
    }

    pub fn screen(&self) -> Result<String> {
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn wait_for(&self, text: &str) -> Result<String> {
        self.wait_until(text, |screen| screen.contains(text))
    }

    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> Result<String> {
        let mut screen = String::new();
        let waited = wait_until(&format!("the screen shows {what}"), || {
            screen = self.screen()?;
            Ok(holds(&screen))
        });
        waited.with_context(|| screen.clone())?;
        Ok(screen)
    }

    /// Until the command has succeeded, and left the modes, screen and cursor as they were.
    pub fn wait_until_restored(&self) -> Result<String> {
        let screen = self.wait_until("a status", |it| {
            it.contains(" same=0") || it.contains(" same=1")
        })?;
        assert!(screen.contains("status=0 same=0"), "{screen}");
        let state = self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"])?;
        assert_eq!(state.trim(), "0 1");
        Ok(screen)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]);
    }
}
