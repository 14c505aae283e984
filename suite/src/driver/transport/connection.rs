//! The wire of a transport that keeps one connection for a whole session.

use tokio::{sync::mpsc, task::JoinSet};

use super::{Arrival, Packet, Sink, Wire};

pub struct ConnectionWire {
    queue: Option<mpsc::UnboundedSender<Packet>>,
    _task: JoinSet<()>,
}

impl ConnectionWire {
    /// `run` connects, moves frames until the queue or the connection ends, and says how it ended.
    pub fn new<F>(sink: Sink, run: impl FnOnce(mpsc::UnboundedReceiver<Packet>, Sink) -> F) -> Self
    where
        F: Future<Output = Arrival> + Send + 'static,
    {
        let (queue, packets) = mpsc::unbounded_channel();
        let (connection, mut task) = (run(packets, sink.clone()), JoinSet::new());
        task.spawn(async move { sink.push(connection.await).await });
        Self { queue: Some(queue), _task: task }
    }
}

impl Wire for ConnectionWire {
    fn send(&mut self, packet: Packet) {
        if let Some(queue) = &self.queue {
            let _ = queue.send(packet);
        }
    }

    fn end_input(&mut self) {
        self.queue = None;
    }
}
