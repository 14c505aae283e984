//! HTTP through the driver's client library, for what a bare socket lacks: TLS and proxies.

use std::{io, time::Instant};

use bytes::Bytes;
use reqwest::{Client, Method, Response, Url};

use super::{Opening, Piece, Request, Wire};
use crate::driver::{Head, root_cause};

pub struct Library {
    client: Client,
    origin: Url,
    response: Option<Response>,
    piece: Bytes,
}

fn broken(error: impl std::error::Error + 'static) -> io::Error {
    io::Error::other(root_cause(&error))
}

impl Library {
    pub fn new(client: Client, origin: Url) -> Self {
        Self { client, origin, response: None, piece: Bytes::new() }
    }
}

impl Wire for Library {
    async fn send(&mut self, request: Request<'_>, keeps_head: bool) -> io::Result<Opening> {
        // Reading the encoded request back costs little beside TLS, and keeps one encoder for both wires.
        let mut headers = vec![httparse::EMPTY_HEADER; memchr::memchr_iter(b'\n', request.start).count()];
        let mut parsed = httparse::Request::new(&mut headers);
        let (httparse::Status::Complete(length), Some(method), Some(path)) =
            (parsed.parse(request.start).map_err(broken)?, parsed.method, parsed.path)
        else {
            unreachable!("a request starts with its whole head")
        };
        let url = format!("{}{path}", self.origin.origin().ascii_serialization());
        let builder = self.client.request(method.parse::<Method>().map_err(broken)?, url);
        let builder = parsed.headers.iter().fold(builder, |builder, header| builder.header(header.name, header.value));
        let sending = builder.body([&request.start[length..], request.rest].concat()).send();
        let mut response = Box::pin(sending).await.map_err(broken)?;
        let mut opening = Opening::new(response.status().as_u16());
        response.headers().iter().for_each(|(name, value)| opening.note(name.as_str(), value.as_bytes()));
        let headers = std::mem::take(response.headers_mut());
        opening.head = keeps_head.then(|| Box::new(Head { status: opening.status, headers }));
        self.response = Some(response);
        Ok(opening)
    }

    async fn piece(&mut self) -> io::Result<Option<Piece<'_>>> {
        let Some(response) = &mut self.response else { return Ok(None) };
        let Some(piece) = response.chunk().await.map_err(broken)? else {
            self.response = None;
            return Ok(None);
        };
        self.piece = piece;
        Ok(Some(Piece { bytes: &self.piece, at: Instant::now(), is_last: false }))
    }

    fn is_finished(&self) -> bool {
        self.response.is_none()
    }

    fn is_reusable(&mut self, _: Instant) -> bool {
        self.is_finished()
    }
}
