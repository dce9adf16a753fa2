//! What an offer proposes for each definition. One is overridden whole, or not at all.

use std::collections::BTreeMap;

use super::baseline::{BaseDefinition, Baseline};
use super::merge::unreadable;
use crate::edit::Problem;
use crate::features::{Definition, DefinitionChanges, Definitions};
use crate::model::Name;
use crate::sync::{Kind, OfferedDefinition, SetAside};

struct Proposal<'a> {
    base: Option<&'a Definition>,
    served: Option<&'a Definition>,
    /// None if upstream has dropped it; or why the record is set aside.
    upstream: Result<Option<Definition>, String>,
    /// Whether something that stays cannot do without it.
    is_needed: bool,
}

pub(super) struct Proposals<'a> {
    all: BTreeMap<(Kind, Name), Proposal<'a>>,
    /// Those of a kind that we do not know.
    strange: Vec<SetAside>,
}

impl Proposal<'_> {
    /// What to serve, if that changes.
    fn change(&self) -> Option<Option<Definition>> {
        let upstream = self.upstream.as_ref().ok()?;
        let follows = self.served == self.base && !(upstream.is_none() && self.is_needed);
        (follows && upstream.as_ref() != self.served).then(|| upstream.clone())
    }
}

impl<'a> Proposals<'a> {
    pub fn new(served: &'a Definitions, baseline: &'a Baseline, offered: &[OfferedDefinition]) -> Self {
        let (mut all, mut strange) = (BTreeMap::new(), Vec::new());
        for BaseDefinition { definition, is_orphan } in &baseline.definitions {
            let (kind, name) = definition.key();
            let served = served.get(kind, &name);
            // An orphan that was since removed is forgotten.
            if served.is_some() || !is_orphan {
                all.insert(
                    (kind, name),
                    Proposal { base: Some(definition), served, upstream: Ok(None), is_needed: false },
                );
            }
        }
        for OfferedDefinition { kind, name, definition } in offered {
            let Ok(key) = kind.parse().map(|kind: Kind| (kind, name.clone())) else {
                let reason = format!("a {kind:.40} needs a newer rackboot");
                strange.push(SetAside {
                    kind: Kind::Record,
                    name: name.to_string(),
                    reason,
                    has_earlier: false,
                });
                continue;
            };
            let read = serde_json::from_str::<Definition>(definition.get()).map_err(unreadable);
            let upstream = read.and_then(|one| match one.key() == key {
                true => one.check().map(|()| Some(one)),
                false => Err("its record has another kind or name".into()),
            });
            let new = Proposal {
                base: None,
                served: served.get(key.0, name),
                upstream: Ok(None),
                is_needed: false,
            };
            all.entry(key).or_insert(new).upstream = upstream;
        }
        Self { all, strange }
    }

    pub fn changes(&self) -> DefinitionChanges {
        self.all.iter().filter_map(|(key, one)| Some((key.clone(), one.change()?))).collect()
    }

    /// Says whether it found a change to blame.
    pub fn blame(&mut self, problems: &[Problem]) -> bool {
        let mut has_blamed = false;
        for (problem, key) in
            problems.iter().flat_map(|problem| problem.definitions.iter().map(move |key| (problem, key)))
        {
            let Some(one) = self.all.get_mut(key) else { continue };
            match one.change() {
                Some(Some(_)) => one.upstream = Err(problem.message.clone()),
                Some(None) => one.is_needed = true,
                None => continue,
            }
            has_blamed = true;
        }
        has_blamed
    }

    pub fn set_aside(&self) -> impl Iterator<Item = SetAside> {
        let own = self.all.iter().filter_map(|((kind, name), one)| {
            let reason = one.upstream.as_ref().err()?.clone();
            Some(SetAside { kind: *kind, name: name.to_string(), reason, has_earlier: one.served.is_some() })
        });
        own.chain(self.strange.iter().cloned())
    }

    /// The baseline's records afterwards.
    pub fn next_base(&self) -> Vec<BaseDefinition> {
        let record = |one: &Proposal<'_>| match &one.upstream {
            Ok(Some(definition)) => Some(BaseDefinition { definition: definition.clone(), is_orphan: false }),
            Ok(None) if one.served.is_none() || one.change().is_some() => None,
            other => Some(BaseDefinition { definition: one.base?.clone(), is_orphan: other.is_ok() }),
        };
        self.all.values().filter_map(record).collect()
    }
}
