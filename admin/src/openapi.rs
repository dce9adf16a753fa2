//! The published API documents, which are made from the routes and their types.

use rackboot_contract::api::Failure;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Info, License, OpenApi, Ref, RefOr, Response, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

/// [`utoipa_axum::routes`] for one handler. The code that describes operations and their types is large, and only the
/// tests that publish the documents need it, so a release build gets the path and the methods alone.
#[doc(hidden)]
#[macro_export]
macro_rules! lean_routes {
    ($($handler:ident)::+) => {{
        use utoipa_axum::PathItemExt;
        let (mut schemas, mut operation) = (Vec::new(), utoipa::openapi::path::Operation::new());
        if cfg!(debug_assertions) {
            utoipa_axum::routes!(@path [schemas(&mut schemas)] of $($handler)::+);
            operation = utoipa_axum::routes!(@path [operation()] of $($handler)::+);
        }
        let methods = utoipa_axum::routes!(@path [methods()] of $($handler)::+);
        let router = methods.iter().fold(axum::routing::MethodRouter::new(), |router, method| {
            router.on(method.to_method_filter(), $($handler)::+)
        });
        let mut paths = utoipa::openapi::Paths::new();
        paths.add_path_operation(utoipa_axum::routes!(@path [path()] of $($handler)::+), methods, operation);
        (schemas, paths, router)
    }};
}
pub use lean_routes as routes;

pub fn failure(meaning: &str) -> RefOr<Response> {
    let body = ContentBuilder::new().schema(Some(Ref::from_schema_name(Failure::name()))).build();
    ResponseBuilder::new().description(meaning).content("application/json", body).into()
}

/// Adds what all operations have in common. `bearer` describes the token, if one is needed.
pub fn finish(mut api: OpenApi, title: &str, about: &str, bearer: Option<&str>) -> OpenApi {
    api.info = Info::new(title, "1");
    api.info.description = Some(about.into());
    api.info.license = Some(License::new(env!("CARGO_PKG_LICENSE")));
    let components = api.components.get_or_insert_default();
    let mut schemas = vec![(Failure::name().into(), Failure::schema())];
    Failure::schemas(&mut schemas);
    components.schemas.extend(schemas);
    if let Some(about) = bearer {
        let scheme = Http::builder().scheme(HttpAuthScheme::Bearer).description(Some(about)).build();
        components.add_security_scheme("bearer", SecurityScheme::Http(scheme));
        api.security = Some(vec![SecurityRequirement::new("bearer", [""; 0])]);
    }
    let items = api.paths.paths.values_mut();
    for operation in items.flat_map(|item| [&mut item.get, &mut item.post]).flatten() {
        for (statuses, meaning) in [("4XX", "The request is refused"), ("5XX", "The server cannot do it now")]
        {
            operation.responses.responses.insert(statuses.into(), failure(meaning));
        }
    }
    api
}

/// utoipa gives unsigned integers formats that no tool knows. This puts the greatest value in their place.
fn with_maxima(yaml: &str) -> String {
    let lines: Vec<&str> = yaml.lines().collect();
    let mended = lines.iter().enumerate().filter_map(|(position, line)| {
        let Some((indent, bits)) = line.split_once("format: u-int") else { return Some(format!("{line}\n")) };
        let mut siblings = lines[position..].iter().map_while(|line| line.strip_prefix(indent));
        let greatest = u64::MAX >> (64 - bits.parse::<u32>().ok()?);
        (!siblings.any(|line| line.starts_with("maximum:"))).then(|| format!("{indent}maximum: {greatest}\n"))
    });
    mended.collect()
}

/// Fails if `contract/NAME` is not `yaml`, unless `RACKBOOT_WRITE_OPENAPI` is set: then it writes the file.
#[track_caller]
pub fn assert_published(name: &str, yaml: &str) {
    let path = format!("{}/../contract/{name}", env!("CARGO_MANIFEST_DIR"));
    let text = format!(
        "# Generated from the code: RACKBOOT_WRITE_OPENAPI=1 cargo test published\n{}",
        with_maxima(yaml)
    );
    if std::env::var_os("RACKBOOT_WRITE_OPENAPI").is_some() {
        std::fs::write(&path, &text).expect("the document is written");
    }
    let is_current = std::fs::read_to_string(&path).is_ok_and(|published| published == text);
    assert!(is_current, "contract/{name} has drifted; run RACKBOOT_WRITE_OPENAPI=1 cargo test published");
}
