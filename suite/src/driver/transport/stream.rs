//! Lines over a byte stream: a child's stdio, or a pipe to a server in this process.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Arrival, Packet, Pipes, Sink, TERMINATOR_WAIT, TERMINATOR_WAIT_AGAIN, Wire, is_whole_object};
use crate::protocol::lines::LineDecoder;

const BUFFER_BYTES: usize = 64 << 10;
/// Long enough for a waiting server to read the first part of a split frame.
const SPLIT_PAUSE: Duration = Duration::from_millis(15);

type Returned =
    (oneshot::Receiver<Box<dyn AsyncRead + Unpin + Send>>, oneshot::Receiver<Box<dyn AsyncWrite + Unpin + Send>>);

pub struct StreamWire {
    queue: Option<mpsc::UnboundedSender<Packet>>,
    /// Asks the reader for its pipe.
    recall: Option<oneshot::Sender<()>>,
    /// Where the reader and the writer leave their pipes, if anybody still wants them.
    returned: Option<Returned>,
    _tasks: JoinSet<()>,
}

impl StreamWire {
    pub fn new(
        mut output: impl AsyncRead + Unpin + Send + 'static,
        mut input: impl AsyncWrite + Unpin + Send + 'static,
        sink: Sink,
        max_message: usize,
    ) -> Self {
        let (queue, packets) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        let (recall, recalled) = oneshot::channel();
        let ((return_output, returned_output), (return_input, returned_input)) =
            (oneshot::channel(), oneshot::channel());
        tasks.spawn(async move {
            tokio::select! {
                () = read_lines(&mut output, sink, max_message) => {}
                _ = recalled => drop(return_output.send(Box::new(output) as _)),
            }
        });
        tasks.spawn(async move {
            // A failed write means that the server is gone, which the reader reports.
            let _ = write_lines(&mut input, packets).await;
            if return_input.is_closed() {
                let _ = input.shutdown().await;
            }
            drop(return_input.send(Box::new(input) as _));
        });
        Self {
            queue: Some(queue),
            recall: Some(recall),
            returned: Some((returned_output, returned_input)),
            _tasks: tasks,
        }
    }
}

impl Wire for StreamWire {
    fn send(&mut self, packet: Packet) {
        if let Some(queue) = &self.queue {
            let _ = queue.send(packet);
        }
    }

    fn end_input(&mut self) {
        (self.queue, self.returned) = (None, None);
    }

    fn detach(&mut self) -> Option<BoxFuture<'static, Pipes>> {
        let (output, input) = self.returned.take()?;
        (self.queue, self.recall) = (None, None);
        Some(Box::pin(async {
            // The reader has dropped its pipe if that has ended.
            let output = output.await.unwrap_or_else(|_| Box::new(tokio::io::empty()));
            Pipes { output, input: input.await.unwrap_or_else(|_| Box::new(tokio::io::sink())) }
        }))
    }
}

/// Frames that are queued together go out in one write.
async fn write_lines(
    input: impl AsyncWrite + Unpin,
    mut packets: mpsc::UnboundedReceiver<Packet>,
) -> std::io::Result<()> {
    let mut input = BufWriter::with_capacity(BUFFER_BYTES, input);
    while let Some(packet) = packets.recv().await {
        let (first, rest) = packet.bytes.split_at(packet.split_at.unwrap_or(0).min(packet.bytes.len()));
        for (part, pause) in [(&[][..], packet.delay), (first, packet.split_at.map_or(Duration::ZERO, |_| SPLIT_PAUSE))]
        {
            if !pause.is_zero() {
                input.write_all(part).await?;
                input.flush().await?;
                sleep(pause).await;
            }
        }
        input.write_all(rest).await?;
        input.write_all(b"\n").await?;
        if packets.is_empty() {
            input.flush().await?;
        }
    }
    input.flush().await
}

async fn read_lines(mut output: impl AsyncRead + Unpin, sink: Sink, max_message: usize) {
    let mut decoder = LineDecoder::new(max_message);
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut terminator_wait = TERMINATOR_WAIT;
    loop {
        let read = if decoder.unfinished().is_empty() {
            output.read(&mut buffer).await
        } else if let Ok(read) = timeout(terminator_wait, output.read(&mut buffer)).await {
            read
        } else if is_whole_object(decoder.unfinished()) {
            terminator_wait = TERMINATOR_WAIT_AGAIN;
            sink.push(Arrival::Line(decoder.take_unfinished(), false)).await;
            continue;
        } else {
            output.read(&mut buffer).await
        };
        let Ok(count @ 1..) = read else { break };
        decoder.push(&buffer[..count]);
        loop {
            match decoder.next_line() {
                Ok(Some(line)) => sink.push(Arrival::Line(line, true)).await,
                Ok(None) => break,
                Err(_) => return sink.push(Arrival::TooLarge(None)).await,
            }
        }
    }
    if !decoder.unfinished().is_empty() {
        sink.push(Arrival::Line(decoder.take_unfinished(), false)).await;
    }
    sink.push(Arrival::Closed).await;
}
