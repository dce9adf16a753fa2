//! Downloads of the large image, each on a new connection, as booting nodes make them.

use std::io::{Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use socket2::{Domain, Socket, Type};

use super::download::{self, Download, Received};
use super::{Limit, Outcome};
use crate::site::{BootFile, IMAGE, Node, PERIOD, SERVER};

pub fn connect_from(node: Node) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a TCP socket");
    socket.bind(&SocketAddrV4::new(node.address(), 0).into()).expect("the node's address is local");
    socket.connect(&SocketAddrV4::new(SERVER, 80).into()).expect("the server accepts");
    socket.into()
}

pub fn run(limit: Limit) -> Outcome {
    let request = format!("GET /files/{} HTTP/1.1\r\nHost: {SERVER}\r\n\r\n", IMAGE.name);
    let get = |node: Node| {
        let mut stream = connect_from(node);
        stream.write_all(request.as_bytes()).expect("the request is sent");
        Get { stream, partial_head: Some(Vec::new()) }
    };
    download::run(get, vec![0; PERIOD], limit)
}

struct Get {
    stream: TcpStream,
    partial_head: Option<Vec<u8>>,
}

/// What follows the response's head, once that is whole.
fn body_of(bytes: &[u8]) -> Option<&[u8]> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = response.parse(bytes).expect("an HTTP response") else {
        return None;
    };
    let size = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let is_whole = size.is_some_and(|header| header.value == IMAGE.size.to_string().as_bytes());
    assert!(response.code == Some(200) && is_whole, "wrong response: {response:?}");
    Some(&bytes[length..])
}

impl Download for Get {
    const FILE: BootFile = IMAGE;
    const CLIENTS: u32 = 32;
    type Buffer = Vec<u8>;

    fn socket(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }

    fn advance(&mut self, buffer: &mut Vec<u8>, received: &mut Received) -> bool {
        let length = self.stream.read(buffer).expect("the connection holds");
        match &mut self.partial_head {
            None => received.append(&buffer[..length]),
            Some(head) => {
                head.extend(&buffer[..length]);
                if let Some(body) = body_of(head) {
                    received.append(body);
                    self.partial_head = None;
                }
            }
        }
        length == 0 || received.length() >= IMAGE.size
    }
}
