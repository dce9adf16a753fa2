//! The real plane, as its manual describes it, on both kinds of storage.

/// Makes two tests, `NAME::embedded` and `NAME::services`, of each function that takes a `Storage`.
macro_rules! on_both_storages {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn embedded() {
                super::$name(rackboot_lab::Storage::Embedded);
            }

            #[test]
            fn services() {
                super::$name(rackboot_lab::Storage::Services);
            }
        }
    )+};
}

#[path = "../common/mod.rs"]
mod common;

mod authority;
mod reading;
mod site;

mod backup;
mod certificates;
mod domains;
mod files;
mod joining;
mod moves;
mod overrides;
mod postgres;
mod replicas;
mod reports;
mod serving;
mod tokens;
