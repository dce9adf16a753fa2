//! `rackboot probe`. It needs no daemon on this machine.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rackboot_admin::tls::{self, Trust};
use rackboot_contract::hardware::{Features, NodeFeature};
use rackboot_netboot::boot::{FACTS_PATH, ORDERS_PATH, REBOOT_ORDER};
use rackboot_netboot::http::MAX_BODY_LEN;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::output::{Format, plain};
use crate::probe::{self, lldp::Listener};
use crate::store::hardware::pack;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Options {
    /// Read sys and proc below this folder, as from a copy of another machine's
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Listen this long for the switches' LLDP first; they send it every 30 seconds
    #[arg(long, value_name = "SECONDS", conflicts_with = "root")]
    lldp: Option<u16>,
    /// Send the facts to the controller that boots this machine, such as http://192.0.2.1
    #[arg(long, value_name = "URL")]
    send: Option<String>,
    /// Then wait up to this long to be claimed, listening for LLDP meanwhile, as the probe ramdisk does
    #[arg(long, value_name = "SECONDS", requires = "send")]
    wait: Option<u32>,
    /// It always prints JSON
    #[arg(long = "json", hide = true)]
    _json: bool,
}

fn object(features: Features) -> NodeFeature {
    let name = features.get("system.name", "nodename").unwrap_or("unknown").to_lowercase();
    NodeFeature::new(&name, features)
}

struct Controller {
    http: Client,
    origin: String,
}

impl Controller {
    fn at(url: &str) -> Result<Self> {
        let origin =
            format!("{}{}", if url.contains("://") { "" } else { "http://" }, url.trim_end_matches('/'));
        // The controller knows the machine by its address, which a proxy would hide.
        let http = Client::builder().tls_backend_preconfigured(tls::client_config(Trust::Roots)).no_proxy();
        Ok(Self { http: http.timeout(Duration::from_secs(15)).build()?, origin })
    }

    /// Says whether the order is to reboot.
    fn call(&self, request: RequestBuilder) -> Result<bool> {
        let response = request
            .send()
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("{} did not answer", self.origin))?;
        match (response.status(), response.text()?) {
            (status, order) if status.is_success() => Ok(order == REBOOT_ORDER),
            (status, cause) => {
                bail!("{} answers {status}: {}", self.origin, plain(format!("{:.200}", cause.trim())))
            }
        }
    }

    fn report(&self, features: &Features) -> Result<bool> {
        let body = pack(&object(features.clone()));
        ensure!(
            body.len() <= MAX_BODY_LEN,
            "the facts are larger than the limit of {} KiB, compressed",
            MAX_BODY_LEN >> 10
        );
        let request = self.http.post(format!("{}/{FACTS_PATH}", self.origin));
        self.call(
            request.header(CONTENT_TYPE, "application/json").header(CONTENT_ENCODING, "deflate").body(body),
        )
    }

    /// It outlasts a controller that restarts, and reports again when it hears of a switch port.
    fn await_claim(
        &self,
        mut features: Features,
        mut listener: Option<Listener>,
        patience: Duration,
    ) -> &'static str {
        let (began, mut is_reported, mut last_failure) = (Instant::now(), false, String::new());
        while began.elapsed() < patience {
            let orders = || self.call(self.http.get(format!("{}/{ORDERS_PATH}", self.origin)));
            match if is_reported { orders() } else { self.report(&features) } {
                Ok(true) => return "this machine is claimed",
                Ok(false) if is_reported => {}
                Ok(false) => {
                    eprintln!("reported; waiting for `rackboot discover approve`");
                    is_reported = true;
                }
                Err(error) if format!("{error:#}") == last_failure => {}
                Err(error) => {
                    last_failure = format!("{error:#}");
                    eprintln!("{last_failure}; trying again");
                }
            }
            match &mut listener {
                Some(listener) => {
                    is_reported &= !listener.listen(POLL_INTERVAL);
                    listener.add_to(&mut features);
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
        "nobody has claimed this machine"
    }
}

pub fn run(Options { root, lldp, send, wait, .. }: Options, out: &mut String) -> Result<()> {
    if let Some(root) = &root {
        ensure!(
            root.join("sys").is_dir() || root.join("proc").is_dir(),
            "{} has neither sys nor proc",
            root.display()
        );
    }
    let listener =
        lldp.map(|_| Listener::open()).transpose().context("cannot listen for LLDP, which takes root")?;
    let mut listener =
        listener.or_else(|| wait.filter(|_| root.is_none()).and_then(|_| Listener::open().ok()));
    let mut features = probe::collect(root.as_deref());
    if let Some((listener, seconds)) = listener.as_mut().zip(lldp) {
        listener.listen(Duration::from_secs(seconds.into()));
        listener.add_to(&mut features);
    }
    let Some(url) = send else { return Format::JSON.show(object(features), |_, _| Ok(()), out) };
    let controller = Controller::at(&url)?;
    let ending = match wait {
        Some(seconds) => controller.await_claim(features, listener, Duration::from_secs(seconds.into())),
        None => controller.report(&features).map(|_| "sent this machine's facts")?,
    };
    *out = format!("{ending}\n");
    Ok(())
}
