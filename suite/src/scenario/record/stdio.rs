//! Stands in for a stdio server: our own standard streams face the client.

use std::{io, pin::pin, time::Duration};

use bytes::Bytes;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, Stdout},
    sync::Mutex,
    time::timeout,
};

use super::{Recorder, Side};
use crate::driver::{Command, OpenError, Process};

const EXIT_WAIT: Duration = Duration::from_millis(250);

impl Recorder {
    /// Starts `command` and passes lines both ways until either side ends.
    pub async fn relay_stdio(&self, command: &Command) -> Result<(), OpenError> {
        let (mut process, mut to_server, from_server) = Process::spawn(command)?;
        let (limits, to_client) = (self.0.options.limits, Mutex::new(tokio::io::stdout()));
        let upstream = async {
            let mut from_client = BufReader::new(tokio::io::stdin());
            while let Some(line) = next_line(&mut from_client, limits.max_message).await {
                match self.admit(without_ending(&line), None) {
                    Some(refusal) => write(&to_client, format!("{refusal}\n").as_bytes()).await?,
                    None => to_server.write_all(&line).await?,
                }
            }
            drop(to_server);
            io::Result::Ok(())
        };
        let mut downstream = pin!(async {
            let mut from_server = BufReader::new(from_server);
            while let Some(line) = next_line(&mut from_server, limits.max_message).await {
                self.note(Side::Server, without_ending(&line), None);
                write(&to_client, &line).await?;
            }
            io::Result::Ok(())
        });
        let has_server_left = tokio::select! {
            ending = &mut downstream => ending.is_ok(),
            ending = upstream => {
                // Answers may still be on their way, and the client may not wait for us.
                let _ = self.save();
                let _ = timeout(limits.timeout, downstream).await;
                ending.is_err()
            }
            () = self.keep_saving() => false,
        };
        let exit = process.stop(EXIT_WAIT).await;
        if has_server_left {
            let status = exit.status.unwrap_or_else(|| "it closed its output".to_owned());
            return Err(OpenError::Unreachable {
                message: format!("`{command}` ended ({status}) before the client did"),
                stderr: exit.stderr,
            });
        }
        Ok(())
    }
}

/// The next line with its ending, or the next `limit` bytes of a longer one.
async fn next_line(reader: &mut BufReader<impl AsyncRead + Unpin>, limit: usize) -> Option<Bytes> {
    let mut line = Vec::new();
    reader.take(limit as u64).read_until(b'\n', &mut line).await.ok().filter(|count| *count > 0).map(|_| line.into())
}

fn without_ending(line: &Bytes) -> Bytes {
    line.slice_ref(line.trim_ascii_end())
}

async fn write(stdout: &Mutex<Stdout>, bytes: &[u8]) -> io::Result<()> {
    let mut stdout = stdout.lock().await;
    stdout.write_all(bytes).await?;
    stdout.flush().await
}
