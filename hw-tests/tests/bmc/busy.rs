//! BMCs that cannot answer at present.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::rack::*;
use crate::stand_in::*;

fn unavailable() -> Response {
    error(503, "Base.1.8.ServiceTemporarilyUnavailable")
}

/// Has the first request for the systems answered so. The result gives the time from that to the second.
fn busy_once(bmc: &Bmc, response: Response) -> impl FnOnce() -> Duration + use<> {
    let ((sender, times), mut response) = (mpsc::channel(), Some(response));
    bmc.habit(move |request, _| {
        (request.path == SYSTEMS).then(|| sender.send(Instant::now())).and_then(|_| response.take())
    });
    move || {
        let first = times.try_recv().unwrap();
        times.try_recv().unwrap() - first
    }
}

#[test]
fn a_busy_bmc_is_left_alone_for_as_long_as_it_says() {
    let rack = Rack::empty();
    // The date counts from the BMC's own clock.
    let dated = unavailable()
        .with("date", "Thu, 01 Jan 2015 00:00:00 GMT")
        .with("retry-after", "Thu, 01 Jan 2015 00:00:04 GMT");
    let cases = [
        (unavailable(), 1),
        (unavailable().with("retry-after", "3"), 3),
        (dated, 4),
        (error(503, "IDRAC.2.8.SYS518"), 30),
    ];
    let bmcs = [1, 2, 3, 4].map(|number| rack.plain_node(number));
    let pauses: Vec<_> = cases
        .into_iter()
        .zip(&bmcs)
        .map(|((response, least), bmc)| (busy_once(bmc, response), least))
        .collect();
    rack.log_in("");
    for (pause, least) in pauses {
        let pause = pause();
        assert!(pause.as_secs() >= least, "it waited {pause:?} in place of {least} s");
    }
}

#[test]
fn a_bmc_that_asks_for_an_hour_fails_at_once() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    bmc.answer_next("GET", SYSTEMS, [unavailable().with("retry-after", "3600")]);
    assert_says(&failure(&rack.daemon, "power off n1"), "not ready");
    assert!(bmc.commands().is_empty());
}

#[test]
fn a_busy_root_is_waited_for_too() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    bmc.answer_next("GET", ROOT, vec![unavailable().with("retry-after", "1"); 2]);
    rack.log_in("");
    assert_eq!(bmc.count(|request| request.path == ROOT), 3);
}

#[test]
fn a_command_that_comes_too_soon_after_a_change_of_power_is_sent_again() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    bmc.answer_next("POST", RESET, [error(400, "iLO.2.15.InvalidOperationForSystemState")]);
    assert_eq!(rack.power("off n1"), ["n1 off"]);
    assert_eq!(bmc.count(|request| request.method == "POST"), 2);

    bmc.answer_next("POST", RESET, [error(400, "Base.1.8.ActionNotSupported")]);
    assert_says(&failure(&rack.daemon, "power on n1"), "ActionNotSupported");
    assert_eq!(bmc.count(|request| request.method == "POST"), 3);
}

#[test]
fn a_connection_that_is_reset_is_made_again() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    for (method, path) in [("GET", ROOT), ("GET", SYSTEM), ("PATCH", SYSTEM), ("POST", RESET)] {
        bmc.answer_next(method, path, [Response::new(HANG_UP, "")]);
        assert_eq!(rack.power("cycle n1 --boot disk"), ["n1 cycled"], "{method} {path}");
    }
    assert_eq!(bmc.commands(), [["Hdd", "ForceOff", "On"]; 4].concat());
}

#[test]
fn a_command_whose_answer_is_lost_counts_if_it_worked() {
    let rack = Rack::empty();
    let bmc = rack.plain_node(1);
    rack.log_in("");
    bmc.habit(|request, service| match request.method.as_str() {
        "POST" if service.commands.is_empty() => {
            Some(Response { status: HANG_UP, ..service.answer(request) })
        }
        "POST" => Some(error(409, "IDRAC.2.8.PSU501")),
        _ => None,
    });
    assert_eq!(rack.power("off n1"), ["n1 off"]);
}
