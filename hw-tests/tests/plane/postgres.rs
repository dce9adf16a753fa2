//! How the plane connects to PostgreSQL.

use std::process::Command;

use nix::sys::signal::Signal;
use rackboot_lab::{Postgres, Storage, stdout_of};

use crate::authority::Authority;
use crate::reading::*;
use crate::site::*;

fn serve_with(site: &Site, query: &str, trusted: &Authority) -> Command {
    let mut serve = site.plane.serve_command(&[]);
    serve.env_remove("RACKBOOT_DATABASE").env("SSL_CERT_FILE", trusted.root());
    serve.arg("--database").arg(format!("{}{query}", site.plane.postgres().url()));
    serve
}

fn offer_tls(postgres: &Postgres, authority: &Authority, address: &str) {
    postgres.stop();
    authority.issue("database", address, &["server.crt", "server.key"].map(|name| postgres.path(name)));
    postgres.launch(&["ssl=on"]);
}

#[test]
fn tls_is_used_where_offered_and_checked_only_with_verify_full() {
    let (mut site, authority, stranger) =
        (Site::prepare(Storage::Services), Authority::new(), Authority::new());
    offer_tls(site.plane.postgres(), &authority, "127.0.0.1");
    for (query, trusted) in
        [("", &stranger), ("?sslmode=require", &stranger), ("?sslmode=verify-full", &authority)]
    {
        let mut serve = serve_with(&site, query, trusted);
        site.plane.launch_with(&mut serve);
        let all_use_tls = "select bool_and(ssl) from pg_stat_ssl where pid <> pg_backend_pid()";
        assert_eq!(site.plane.postgres().sql(all_use_tls), "t", "{query}");
        site.plane.stop(Signal::SIGTERM);
    }
    assert_says(&refusal_of(&mut serve_with(&site, "?sslmode=verify-full", &stranger)), &["certificate"]);
    offer_tls(site.plane.postgres(), &authority, "198.51.100.99");
    assert_says(&refusal_of(&mut serve_with(&site, "?sslmode=verify-full", &authority)), &["certificate"]);
}

#[test]
fn a_server_without_tls_is_refused_when_tls_is_required() {
    let (site, authority) = (Site::prepare(Storage::Services), Authority::new());
    for query in ["?sslmode=require", "?sslmode=verify-full"] {
        assert_says(&refusal_of(&mut serve_with(&site, query, &authority)), &["TLS"]);
    }
}

#[test]
fn a_wrong_password_is_named_but_not_printed() {
    let site = Site::prepare(Storage::Services);
    let url = site.plane.postgres().url().replace(Postgres::PASSWORD, "hunter2");
    let message = refusal_of(site.plane.serve_command(&[]).env("RACKBOOT_DATABASE", &url));
    assert_says(&message, &["password"]);
    let help = stdout_of(site.plane.command("serve").arg("--help").env("RACKBOOT_DATABASE", &url));
    assert!(!message.contains("hunter2") && !help.contains("hunter2"), "{message}\n{help}");
}
