//! An HTTP server that we start, restart and stop.

use std::time::{Duration, Instant};

use reqwest::Url;
use tokio::{net::TcpStream, process::ChildStdin, sync::Mutex, time::sleep};

use super::{Command, Exit, OpenError, Process};

const POLL: Duration = Duration::from_millis(10);

pub(super) struct Launcher {
    command: Command,
    url: Url,
    patience: Duration,
    /// Stdin stays open, since some servers end when it closes.
    running: Mutex<Option<(Process, ChildStdin)>>,
}

impl Launcher {
    pub fn new(command: Command, url: Url, patience: Duration) -> Self {
        Self { command, url, patience, running: Mutex::default() }
    }

    /// Starts the server afresh, and waits until its port takes connections.
    pub async fn launch(&self) -> Result<(), OpenError> {
        let Self { command, url, patience, .. } = self;
        let is_restart = self.stop().await.is_some();
        let deadline = Instant::now() + *patience;
        while self.is_listening().await {
            if !is_restart || Instant::now() > deadline {
                let message = format!("something already listens at {url}; stop it, or leave out --start");
                return Err(OpenError::unreachable(message));
            }
            sleep(POLL).await;
        }
        let (mut process, stdin, stdout) = Process::spawn(command)?;
        process.drain(stdout);
        while !self.is_listening().await {
            if process.wait(POLL).await.is_none() && Instant::now() < deadline {
                continue;
            }
            let Exit { status, stderr } = process.stop(Duration::ZERO).await;
            let message = match status {
                Some(status) => format!("`{command}` ended ({status}) before it listened at {url}"),
                None => format!("`{command}` did not listen at {url} within {patience:?} (--start-timeout)"),
            };
            return Err(OpenError::Unreachable { message, stderr });
        }
        process.note_descendants();
        *self.running.lock().await = Some((process, stdin));
        Ok(())
    }

    pub async fn stop(&self) -> Option<Exit> {
        let (mut process, _stdin) = self.running.lock().await.take()?;
        Some(process.stop(Duration::ZERO).await)
    }

    pub fn pid(&self) -> Option<u32> {
        self.running.try_lock().ok()?.as_ref()?.0.pid()
    }

    pub fn stderr(&self) -> Vec<String> {
        self.running.try_lock().ok().and_then(|running| Some(running.as_ref()?.0.stderr())).unwrap_or_default()
    }

    async fn is_listening(&self) -> bool {
        let address =
            format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or(80));
        matches!(tokio::time::timeout(Duration::from_secs(1), TcpStream::connect(address)).await, Ok(Ok(_)))
    }
}
