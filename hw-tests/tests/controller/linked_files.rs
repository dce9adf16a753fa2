//! Files of which the plane keeps only the URL and the sum.

use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use rackboot_lab::{S3, stdout_of};

use crate::common::NETWORK;
use crate::fixture::*;

const URL: &str = "http://198.51.100.1:8080/images/vmlinuz";

/// Serves one file, at any path.
struct WebServer {
    content: Arc<Mutex<Vec<u8>>>,
    requests: Arc<Mutex<Vec<Request>>>,
    listener: TcpListener,
}

impl WebServer {
    fn start(site: &Site, content: &[u8]) -> Self {
        let listener = site.cloud.enter(|| TcpListener::bind("198.51.100.1:8080")).unwrap();
        let server =
            Self { content: Arc::new(Mutex::new(content.into())), requests: Arc::default(), listener };
        let (content, requests) = (server.content.clone(), server.requests.clone());
        let listener = server.listener.try_clone().unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map_while(Result::ok) {
                if let Ok(request) = Request::read(&stream) {
                    requests.lock().unwrap().push(request);
                    let answer = Answer::new(200, content.lock().unwrap().clone());
                    stream.write_all(&answer.to_bytes()).ok();
                }
            }
        });
        server
    }

    fn publish(&self, content: &[u8]) {
        *self.content.lock().unwrap() = content.into();
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        socket2::SockRef::from(&self.listener).shutdown(Shutdown::Both).ok();
    }
}

#[test]
fn a_linked_file_comes_from_its_url_and_is_not_needed_again() {
    let (site, _) = Site::start(1);
    let kernel = site.new_kernel();
    let web = WebServer::start(&site, &kernel);
    for secretive in [format!("{URL}?signature=1"), URL.replace("//", "//user:password@")] {
        site.plane.refusal(&format!("profile set linux --link --kernel {secretive}"));
    }
    site.plane.cli(&format!("profile set linux --link --kernel {URL}"));
    web.requests.lock().unwrap().clear();

    let (mut controller, relay) = site.relayed_controller();
    assert!(relay.requests("artifacts").is_empty());
    let requests = web.requests.lock().unwrap().clone();
    assert_eq!(requests.iter().map(|request| &request.target).collect::<Vec<_>>(), ["/images/vmlinuz"]);
    assert!(!requests[0].headers.contains_key("authorization"), "the credential is for the plane alone");
    controller.cut();
    controller.crash_and_restart();
    controller.assert_boots(&kernel);
}

#[test]
fn a_linked_file_whose_content_changed_is_not_served() {
    let (site, old_kernel) = Site::start(1);
    let mut controller = site.joined_controller();
    let kernel = site.new_kernel();
    let web = WebServer::start(&site, &kernel);
    controller.daemon.stop(Signal::SIGKILL);
    site.plane.cli(&format!("profile set linux --link --kernel {URL}"));

    for other in [site.new_kernel(), kernel[..1000].to_vec(), kernel.repeat(2)] {
        web.publish(&other);
        controller.daemon.launch();
        assert_says(&controller.wait_for_trouble("FilesFetched", "FetchFailed"), "linux");
        controller.assert_boots(&old_kernel);
        controller.daemon.stop(Signal::SIGKILL);
    }
    web.publish(&kernel);
    controller.daemon.launch();
    controller.sync();
    controller.assert_boots(&kernel);
}

#[test]
fn a_file_in_s3_is_fetched_with_the_daemons_own_keys() {
    let (site, old_kernel) = Site::start(1);
    let s3 = S3::start(&site.cloud, "198.51.100.1:9000");
    let mut controller = Controller::prepare(&site, NETWORK);
    let launch = |controller: &mut Controller, secret: Option<&str>| {
        let mut serve = controller.daemon.serve_command(&[]);
        serve.envs(s3.environment()).env_remove("AWS_SESSION_TOKEN");
        serve.envs(secret.map(|secret| ("AWS_SECRET_ACCESS_KEY", secret)));
        controller.daemon.launch_with(&mut serve);
    };
    launch(&mut controller, Some("wrong"));
    controller.join(&site.token("r1"));

    let kernel = site.new_kernel();
    s3.put("images/vmlinuz-6.1", site.write("vmlinuz", &kernel).as_ref());
    let url = format!("s3://{}/images/vmlinuz-6.1", S3::BUCKET);
    let mut link = site.plane.cli_command(&["profile", "set", "linux", "--link", "--kernel", &url]);
    stdout_of(link.envs(s3.environment()).env_remove("AWS_SESSION_TOKEN"));
    let message = controller.wait_for_trouble("FilesFetched", "FetchFailed");
    assert_says(&message, "403");
    assert!(!message.contains("Signature="), "a signed URL is as good as a key: {message}");
    controller.assert_boots(&old_kernel);

    controller.daemon.stop(Signal::SIGTERM);
    launch(&mut controller, None);
    controller.sync();
    controller.assert_boots(&kernel);
}
