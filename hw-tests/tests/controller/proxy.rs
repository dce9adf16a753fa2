//! A plane that can be reached only through a web proxy.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use crate::common::NETWORK;
use crate::fixture::*;

/// Nothing resolves this name but the proxy, which takes it for the plane.
const HIDDEN_PLANE: &str = "plane.invalid:8443";

fn tunnel(mut client: TcpStream) -> io::Result<()> {
    let request = Request::read(&client)?;
    if request.method != "CONNECT" || request.target != HIDDEN_PLANE {
        return client.write_all(&Answer::new(403, "").to_bytes());
    }
    let plane = TcpStream::connect(PLANE_ADDRESS)?;
    client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pump(&client, &plane));
        pump(&plane, &client);
    });
    Ok(())
}

#[test]
fn https_proxy_is_honoured() {
    let (site, kernel) = Site::start(1);
    site.cloud.enter(|| {
        let listener = TcpListener::bind("198.51.100.1:3128").unwrap();
        std::thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                std::thread::spawn(|| tunnel(client));
            }
        });
    });
    let mut controller = Controller::prepare(&site, NETWORK);
    let mut serve = controller.daemon.serve_command(&[]);
    for name in ["no_proxy", "NO_PROXY", "https_proxy"] {
        serve.env_remove(name);
    }
    controller.daemon.launch_with(serve.env("HTTPS_PROXY", "http://198.51.100.1:3128"));
    controller.join(&token::with(&site.token("r1"), "urls", [format!("https://{HIDDEN_PLANE}")]));
    controller.assert_boots(&kernel);
}
