//! The tables, and every query of them.

pub mod commits;
pub mod reports;
pub mod schema;
