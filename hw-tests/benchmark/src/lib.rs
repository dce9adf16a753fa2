//! The servers, loads and meters of `hw-tests/bench`, `hw-tests/bench-bmcs` and `hw-tests/bench-plane`.

pub mod chart;
pub mod comparison;
mod datagrams;
pub mod interruption;
pub mod load;
pub mod meter;
mod receive_thread;
pub mod report;
pub mod scale;
pub mod servers;
pub mod site;
pub mod steps;
pub mod waiting;
pub mod workload;
