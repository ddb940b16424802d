//! The live screen in a real terminal at the head. Needs tmux.

use super::{HEAD, Lab, run, wait_until};

impl Lab {
    /// Opens `fabtop ARGS` in a terminal of 160×48.
    pub fn open_screen(&self, args: &str) {
        let command = format!("exec fabtop {args}");
        self.tmux(&["new-session", "-d", "-x", "160", "-y", "48", &command]);
    }

    /// The text in that terminal.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Presses a key, by tmux's name for it.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn close_screen(&self) {
        self.press("q");
        wait_until("the screen closes", 10, || self.processes(HEAD).is_empty());
    }

    fn tmux(&self, args: &[&str]) -> String {
        run(self.user_command(HEAD, "tmux").args(args))
    }
}
