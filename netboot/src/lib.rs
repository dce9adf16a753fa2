//! DHCP, DNS, TFTP and HTTP boot as functions of tables, input and time. No sockets, disk or clock.
//!
//! [`config::Config`] and the host's links compile into a [`site::Site`]. With the intent, that makes the
//! [`tables::Tables`] that every protocol reads. Whatever happens to a request, an [`event::Event`] says so.
//!
//! Every `now` is a `Duration` on the service clock, which counts the time that the daemon has run.

pub mod boot;
pub mod config;
pub mod dhcp;
pub mod dns;
pub mod event;
pub mod http;
pub mod quota;
pub mod site;
pub mod tables;
pub mod tftp;
