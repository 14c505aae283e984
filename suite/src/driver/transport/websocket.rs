//! WebSocket with the subprotocol `mcp`: one message in each text frame. The specification does not define it.

use std::{sync::Arc, time::Duration};

use futures_util::{SinkExt, StreamExt};
use reqwest::{
    StatusCode, Upgraded,
    header::{
        CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
    },
};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{sleep, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{
            Role, WebSocketConfig,
            frame::{
                Frame,
                coding::{CloseCode, Data, OpCode},
            },
        },
    },
};

use super::{Arrival, Packet, Sink, access::Unsent, endpoint::Endpoint};
use crate::driver::{Credentials, Failure};

/// How long the server may take to answer our close frame.
const CLOSE_WAIT: Duration = Duration::from_millis(100);

/// Runs one connection until either side ends it.
pub async fn run(endpoint: Arc<Endpoint>, mut packets: UnboundedReceiver<Packet>, sink: Sink) -> Arrival {
    let (mut output, mut input) = match connect(&endpoint, &sink).await {
        Ok(socket) => socket.split(),
        Err(arrival) => return arrival,
    };
    let write = async {
        while let Some(packet) = packets.recv().await {
            if !packet.delay.is_zero() {
                sleep(packet.delay).await;
            }
            // Built by hand, since a probe's bytes need not be UTF-8.
            let frame = Message::Frame(Frame::message(packet.bytes, OpCode::Data(Data::Text), true));
            // A failed write means that the connection is gone, which the reader reports.
            let _ = output.send(frame).await;
        }
        let _ = timeout(CLOSE_WAIT, output.close()).await;
        sleep(CLOSE_WAIT).await;
    };
    let read = async {
        loop {
            match input.next().await {
                Some(Ok(frame @ (Message::Text(_) | Message::Binary(_)))) => {
                    sink.push(Arrival::Message(frame.into_data(), None)).await;
                }
                Some(Err(Error::Capacity(_))) => return Arrival::TooLarge(None),
                // Closing is how WebSocket refuses a frame, so it is no crash unless its code says so.
                Some(Ok(Message::Close(Some(close)))) if close.code != CloseCode::Error => {
                    return Unsent::Broken(format!("the server closed the WebSocket with code {}", close.code)).into();
                }
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Arrival::Closed,
                Some(Ok(_)) => {}
            }
        }
    };
    tokio::select! {
        end = read => end,
        () = write => Arrival::Closed,
    }
}

/// The upgrade goes through the HTTP client, so that credentials, certificates and proxies hold for it too.
async fn connect(endpoint: &Endpoint, sink: &Sink) -> Result<WebSocketStream<Upgraded>, Arrival> {
    let key = generate_key();
    let request = (endpoint.client.get(endpoint.url.clone()))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key)
        .header(SEC_WEBSOCKET_PROTOCOL, "mcp");
    let response = endpoint.access.send(request, Credentials::Given, Some(sink)).await?;
    let status = response.status();
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return Err(Arrival::Unconnected(Failure::Status(status.as_u16())));
    }
    let accept = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
        return Err(Unsent::Broken(format!("HTTP {} does not accept the WebSocket upgrade", status.as_u16())).into());
    }
    let upgraded = response.upgrade().await.map_err(Unsent::from)?;
    let limit = Some(endpoint.max_message);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    Ok(WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await)
}
