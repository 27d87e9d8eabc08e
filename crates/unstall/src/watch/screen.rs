//! The terminal: taken over for the view, and given back however the program ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui_core::terminal::Terminal;
use ratatui_crossterm::CrosstermBackend;
use ratatui_crossterm::crossterm::cursor::{Hide, Show};
use ratatui_crossterm::crossterm::execute;
use ratatui_crossterm::crossterm::style::{Attribute, SetAttribute};
use ratatui_crossterm::crossterm::terminal::{
    self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen,
};
use rustix::process::{Signal, kill_current_process_group};
use unstall_view::View;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    /// Never dropped: that would panic if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let mut screen = Self { terminal: ManuallyDrop::new(Terminal::new(backend)?) };
        screen.renew()?;
        Ok(screen)
    }

    pub fn draw(&mut self, view: &mut View) -> io::Result<()> {
        if !IS_TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("another thread has failed"));
        }
        self.terminal.draw(|frame| view.draw(frame)).map(drop)
    }

    /// Sets the terminal up afresh, for somebody else may have used it.
    pub fn renew(&mut self) -> io::Result<()> {
        give_back();
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), Hide)?;
        // Forgets what was drawn last.
        self.terminal.swap_buffers();
        Ok(())
    }

    /// Does what Ctrl-Z does outside raw mode, and returns when the job is continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        kill_current_process_group(Signal::TSTP)?;
        self.renew()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), SetAttribute(Attribute::Reset), LeaveAlternateScreen, Show);
        let _ = terminal::disable_raw_mode();
    }
}
