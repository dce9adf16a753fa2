//! Per-node documents, calling home and installing once, as `docs/documents.md` promises them.

#[path = "../common/mod.rs"]
mod common;
mod first_boot;
#[allow(dead_code, unused_imports, reason = "this suite uses a part")]
#[path = "../controller/fixture/mod.rs"]
mod fleet;
mod rack;

mod access;
mod calling_home;
mod cloud_init;
mod editing;
mod installing;
mod installing_faults;
mod limits;
mod plane;
mod rendering;
mod values;
