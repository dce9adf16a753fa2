//! Types that are written as one piece of text: in files, in the API and in its schema.

/// Makes serde read and write a type through its `FromStr` and `Display`.
#[macro_export]
macro_rules! serde_as_text {
    ($($kind:ty),+) => {$(
        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

/// The other way round, for enums without fields.
macro_rules! text_as_in_serde {
    ($($kind:ty),+) => {$(
        impl std::str::FromStr for $kind {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::deserialize(serde::de::IntoDeserializer::into_deserializer(text))
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}

macro_rules! schema_as_text {
    ($kind:ty, $about:literal $(, pattern = $pattern:literal)? $(, format = $format:literal)?) => {
        impl utoipa::PartialSchema for $kind {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($about))
                    $(.pattern(Some($pattern)))?
                    $(.format(Some(utoipa::openapi::SchemaFormat::Custom($format.into()))))?
                    .into()
            }
        }

        impl utoipa::ToSchema for $kind {}
    };
}

pub(crate) use {schema_as_text, text_as_in_serde};

/// They stand in the schema for the standard library's types.
pub(crate) enum Ip {}
pub(crate) enum Ipv4 {}
pub(crate) enum Ipv6 {}

schema_as_text!(Ip, "An IPv4 or IPv6 address");
schema_as_text!(Ipv4, "An IPv4 address", format = "ipv4");
schema_as_text!(Ipv6, "An IPv6 address", format = "ipv6");
