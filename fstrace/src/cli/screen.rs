//! The terminal in full-screen mode, which is undone however the program ends.

use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;

use anyhow::{Result, ensure};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc;

pub struct Screen {
    /// Never dropped, as ratatui's `drop` panics once the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    events: mpsc::Receiver<Event>,
    log_level: log::LevelFilter,
}

impl Screen {
    pub fn check() -> Result<()> {
        ensure!(
            io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb"),
            "top needs a terminal (with ssh, add -t); for a pipe or a log, use \
             `fstrace iostat` or `fstrace report`"
        );
        Ok(())
    }

    pub fn open() -> Result<Self> {
        let (sender, events) = mpsc::channel(64);
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            events,
            log_level: log::max_level(),
        };
        // The log would write across the screen. Warnings come with the records too.
        log::set_max_level(log::LevelFilter::Off);
        let tell_of_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            tell_of_panic(panic);
        }));
        terminal::enable_raw_mode()?;
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All)
        )?;
        crate::bounded::spawn(move || {
            while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {}
        });
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        self.terminal.draw(draw)?;
        Ok(())
    }

    /// The next key or other event. `None` once the terminal has gone.
    pub async fn event(&mut self) -> Option<Event> {
        self.events.recv().await
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
        log::set_max_level(self.log_level);
    }
}

/// Returns the terminal to its normal mode. Both calls fail only if the terminal has gone.
fn restore() {
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
}
