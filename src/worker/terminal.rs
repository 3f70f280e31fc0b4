//! A command's pseudo-terminal.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    pty::{self, OpenptFlags},
    termios::{self, Winsize},
};

use crate::command::TerminalSize;

pub struct Terminal {
    /// The server's side.
    pub master: OwnedFd,
    /// The command's side.
    pub slave: OwnedFd,
}

impl Terminal {
    pub fn open(size: TerminalSize) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        resize(&master, size)?;
        let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
        Ok(Self { master, slave })
    }
}

pub fn resize(master: impl AsFd, size: TerminalSize) -> io::Result<()> {
    let size = Winsize {
        ws_row: size.rows,
        ws_col: size.columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    Ok(termios::tcsetwinsize(master, size)?)
}
