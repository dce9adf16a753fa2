//! DNS. [`answer`] writes replies for our own names in place; the [`Forwarder`] completes all others.

mod answer;
mod forward;
mod name;
mod wire;
mod zone;

pub use answer::{Answer, Client, Transport, answer, lease_may_be_named};
pub use forward::{Fetch, Forwarded, Forwarder, Question, Step};
pub use name::DomainName;
pub use wire::question_name;
pub(crate) use zone::Zone;

pub const PORT: u16 = 53;
