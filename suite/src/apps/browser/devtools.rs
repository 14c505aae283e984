//! Commands and events of the Chrome DevTools Protocol, as JSON on a WebSocket.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_tungstenite::{client_async, tungstenite::Message};

use super::Trouble;

type Listener = Box<dyn FnMut(&Line, &str, &Value) + Send>;

#[derive(Default)]
struct Routes {
    answers: HashMap<u64, oneshot::Sender<Value>>,
    listeners: HashMap<String, Listener>,
}

/// The way to the browser, or to one of its pages.
#[derive(Clone)]
pub struct Line {
    outbox: mpsc::UnboundedSender<Value>,
    routes: Arc<Mutex<Routes>>,
    ids: Arc<AtomicU64>,
    session: Option<String>,
    patience: Duration,
}

impl Line {
    pub async fn connect(url: &Url, patience: Duration) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let stream = TcpStream::connect(("127.0.0.1", url.port().unwrap_or_default())).await?;
        stream.set_nodelay(true)?;
        let (mut socket, _) = client_async(url.as_str(), stream).await?;
        let (outbox, mut commands) = mpsc::unbounded_channel::<Value>();
        let line = Self { outbox, routes: Arc::default(), ids: Arc::default(), session: None, patience };
        let reader = line.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Some(command) = commands.recv() => drop(socket.send(Message::text(command.to_string())).await),
                    message = socket.next() => match message {
                        Some(Ok(message)) => reader.route(serde_json::from_slice(&message.into_data()).unwrap_or_default()),
                        _ => break,
                    },
                }
            }
            drop(commands);
            *reader.routes() = Routes::default();
        });
        Ok(line)
    }

    /// The line to the page of `session`.
    pub fn to_page(&self, session: &str, patience: Duration) -> Self {
        Self { session: Some(session.to_owned()), patience, ..self.clone() }
    }

    /// From now on the page's events go to `listener`, which must not wait.
    pub fn listen(&self, listener: impl FnMut(&Line, &str, &Value) + Send + 'static) {
        self.routes().listeners.insert(self.session.clone().unwrap_or_default(), Box::new(listener));
    }

    /// Sends a command and waits for its result.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, Trouble> {
        let (id, (sender, answer)) = (self.ids.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.routes().answers.insert(id, sender);
        let gone = || Trouble::Browser("the browser has gone".to_owned());
        self.outbox.send(self.command(id, method, params)).map_err(|_| gone())?;
        let answer = timeout(self.patience, answer).await.map_err(|_| Trouble::Frozen(self.patience))?;
        let mut answer = answer.map_err(|_| gone())?;
        match answer["error"]["message"].as_str() {
            Some(message) => Err(Trouble::Browser(format!("the browser refused {method}: {message}"))),
            None => Ok(answer["result"].take()),
        }
    }

    /// Sends a command whose result does not matter.
    pub fn tell(&self, method: &str, params: Value) {
        let _ = self.outbox.send(self.command(self.ids.fetch_add(1, Ordering::Relaxed), method, params));
    }

    fn command(&self, id: u64, method: &str, params: Value) -> Value {
        let mut command = json!({"id": id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.as_str().into();
        }
        command
    }

    fn route(&self, message: Value) {
        let mut routes = self.routes();
        if let Some(waiting) = message["id"].as_u64().and_then(|id| routes.answers.remove(&id)) {
            let _ = waiting.send(message);
        } else if message["method"] == "Target.detachedFromTarget" {
            routes.listeners.remove(message["params"]["sessionId"].as_str().unwrap_or_default());
        } else if let (Some(session), Some(method)) = (message["sessionId"].as_str(), message["method"].as_str())
            && let Some(listener) = routes.listeners.get_mut(session)
        {
            listener(&Self { session: Some(session.to_owned()), ..self.clone() }, method, &message["params"]);
        }
    }

    fn routes(&self) -> std::sync::MutexGuard<'_, Routes> {
        self.routes.lock().expect("no holder panics")
    }
}
