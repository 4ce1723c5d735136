//! `top` on a capture, and the bar of a large file, in a real terminal.

use std::fs;
use std::process::Command;

use anyhow::Result;
use fstrace_tests::{Process, Terminal, fstrace, wait_until};

use crate::{captures, gluster};

fn replay(before: &str) -> Result<Terminal> {
    let terminal = Terminal::open()?;
    terminal.run(&format!(
        "{before} $FSTRACE top {} --from 30s",
        gluster().display()
    ))?;
    terminal.wait_for("48230")?;
    Ok(terminal)
}

/// The shell's only child.
fn pid_of_top(terminal: &Terminal) -> Result<String> {
    let shell = terminal.tmux(&["display-message", "-p", "#{pane_pid}"])?;
    let children = format!("/proc/{0}/task/{0}/children", shell.trim());
    let pid = fs::read_to_string(children)?.trim().to_owned();
    assert!(fs::read_to_string(format!("/proc/{pid}/cmdline"))?.contains("\0top\0"));
    Ok(pid)
}

#[test]
fn top_steps_through_a_capture_and_follows_resizing() -> Result<()> {
    let terminal = replay("")?;
    let first = terminal.wait_for("[paused]")?;
    terminal.press("Right")?;
    terminal.wait_until("the next interval", |it| {
        it.lines().next() != first.lines().next()
    })?;
    terminal.press("Left")?;
    terminal.wait_until("the first again", |it| it == first)?;
    terminal.press("End")?;
    terminal.wait_for("[end]")?;
    terminal.tmux(&["resize-window", "-x", "120", "-y", "40"])?;
    terminal.wait_until("the new size", |it| {
        it.lines().next().is_some_and(|line| line.len() == 120)
            && it
                .lines()
                .nth(39)
                .is_some_and(|line| line.contains("q quit"))
    })?;
    terminal.press("C-c")?;
    terminal.wait_until_restored().map(drop)
}

#[test]
fn top_restores_the_terminal_on_every_signal() -> Result<()> {
    for signal in ["TERM", "INT", "HUP", "QUIT"] {
        let terminal = replay("")?;
        let kill = format!("kill -s {signal} {}", pid_of_top(&terminal)?);
        Process::output(Command::new("sh").args(["-c", &kill]))?;
        terminal.wait_until_restored()?;
    }
    Ok(())
}

#[test]
fn top_ends_with_its_terminal() -> Result<()> {
    let terminal = replay("")?;
    let status = format!("/proc/{}/status", pid_of_top(&terminal)?);
    drop(terminal);
    wait_until("top has ended", || {
        Ok(fs::read_to_string(&status).map_or(true, |it| it.contains("zombie")))
    })
}

#[test]
fn top_honours_no_color() -> Result<()> {
    let is_coloured = |before| -> Result<bool> {
        let screen = replay(before)?.tmux(&["capture-pane", "-p", "-e"])?;
        assert!(
            screen.contains("7m"),
            "the chosen row must stand out: {screen:?}"
        );
        Ok(screen.contains("38;5;") || screen.contains("[36m"))
    };
    assert!(is_coloured("")? && !is_coloured("NO_COLOR=1")?);
    Ok(())
}

#[test]
fn top_in_a_pipe_names_the_commands_for_one() -> Result<()> {
    let ended = Process::run(fstrace().arg("top").arg(gluster()))?.exited_with(1)?;
    assert!(ended.stdout.is_empty() && ended.stderr.contains("fstrace iostat"));
    Ok(())
}

#[test]
fn a_large_capture_has_a_bar_on_a_terminal_only() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (capture, log) = (dir.path().join("large.json"), dir.path().join("log"));
    captures::named(&capture, &["x".repeat(3 << 20)])?;
    let terminal = Terminal::open()?;
    terminal.tmux(&["pipe-pane", &format!("cat >{}", log.display())])?;
    terminal.run(&format!("$FSTRACE report {} >/dev/null", capture.display()))?;
    assert!(!terminal.wait_until_restored()?.contains("reading ["));
    wait_until("the bar is in the log", || {
        Ok(fs::read_to_string(&log)?.contains("reading ["))
    })?;
    let piped = Process::run(fstrace().arg("report").arg(&capture))?.success()?;
    assert_eq!(piped.stderr, "");
    Ok(())
}

#[test]
fn tables_fit_a_terminal_and_a_pipe_gets_every_column() -> Result<()> {
    let (dir, capture) = (tempfile::tempdir()?, gluster());
    let capture = capture.display();
    for (at, command) in [
        format!("report {capture}"),
        format!("report {capture} --by job,pid,target,op"),
        format!("diff {capture} {capture}"),
        format!("iostat 10 2 {capture} --by job"),
        format!("why 48211 {capture}"),
    ]
    .iter()
    .enumerate()
    {
        let (terminal, log) = (Terminal::open()?, dir.path().join(at.to_string()));
        terminal.tmux(&["pipe-pane", &format!("cat >{}", log.display())])?;
        terminal.run(&format!(
            "echo be''gin; $FSTRACE {command} 2>/dev/null; echo fini''shed"
        ))?;
        wait_until("the output is in the log", || {
            Ok(fs::read_to_string(&log).is_ok_and(|it| it.contains("finished")))
        })?;
        let text = fs::read_to_string(&log)?;
        let lines = text.lines().skip_while(|it| !it.ends_with("begin")).skip(1);
        let lines = Vec::from_iter(lines.take_while(|it| !it.contains("finished")));
        assert!(lines.len() > 2 && text.contains("482"), "{text}");
        let too_wide = Vec::from_iter(lines.iter().filter(|it| it.chars().count() > 80));
        assert!(too_wide.is_empty(), "{command}: {too_wide:#?}");
    }
    let piped = Process::run(fstrace().arg("report").arg(gluster()))?
        .success()?
        .stdout;
    let headings = piped
        .lines()
        .find(|it| it.starts_with("JOB "))
        .unwrap_or_default();
    assert_eq!(
        headings.split("  ").filter(|it| !it.is_empty()).count(),
        13,
        "{headings}"
    );
    Ok(())
}
