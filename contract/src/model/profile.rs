use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Architecture, Digest, Firmware, Key, Loader, Name};
use crate::selector::Selector;

/// Pinning this name keeps a node on its own disk, whatever selectors say.
pub const OWN_DISK: &str = "local-disk";

/// What a node boots. `F` is how files are named: by their source as written, or by content once stored.
/// `T` is the same for templates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "F: Deserialize<'de>, T: Deserialize<'de>"))]
#[schema(bound = "", description = "What a node boots.")]
pub struct Profile<F = BootFile, T = String> {
    pub name: Name,
    #[schema(value_type = BootFile)]
    pub kernel: F,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<BootFile>)]
    pub initrds: Vec<F>,
    /// Served beside the kernel, such as a root image that the command line points to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<Key, BootFile>)]
    pub files: BTreeMap<Key, F>,
    /// What that kernel runs on. Without it, the file's own header says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arch: Option<Architecture>,
    /// What nodes of another architecture get.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<Architecture, FileSet>)]
    pub architectures: BTreeMap<Architecture, FileSet<F>>,
    /// The default is iPXE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loader: Option<Loader>,
    #[serde(default)]
    pub cmdline: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub select: Option<Selector>,
    /// Among the profiles that select a node, the highest wins.
    #[serde(default)]
    pub priority: i32,
    /// Rendered for each node that asks, as `user-data` or a kickstart file is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<Key, String>)]
    pub templates: BTreeMap<Key, T>,
    /// It may wipe a disk, so it boots only when it is armed for a node, and then once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub install: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "F: Deserialize<'de>"))]
#[schema(bound = "", description = "A profile's files for one architecture.")]
pub struct FileSet<F = BootFile> {
    #[schema(value_type = BootFile)]
    pub kernel: F,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<BootFile>)]
    pub initrds: Vec<F>,
    /// They add to the profile's own, and replace those of the same name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<Key, BootFile>)]
    pub files: BTreeMap<Key, F>,
}

impl<F> FileSet<F> {
    fn try_map<G, E>(self, convert: &mut impl FnMut(F) -> Result<G, E>) -> Result<FileSet<G>, E> {
        Ok(FileSet {
            kernel: convert(self.kernel)?,
            initrds: self.initrds.into_iter().map(&mut *convert).collect::<Result<_, E>>()?,
            files: self
                .files
                .into_iter()
                .map(|(key, file)| Ok((key, convert(file)?)))
                .collect::<Result<_, E>>()?,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BootFile {
    /// The path or URL that it was copied from.
    pub source: String,
    pub sha256: Digest,
    #[schema(minimum = 1)]
    pub size: u64,
    /// Controllers fetch it from `source`, an http, https or s3 URL, and the plane keeps no copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub link: bool,
}

/// A file's place in its profile. It displays as the end of the file's URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FilePlace<'a> {
    /// A key of `architectures`, or none for the profile's own files.
    pub set: Option<Architecture>,
    pub role: FileRole<'a>,
}

impl fmt::Display for FilePlace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.set.iter().try_for_each(|architecture| write!(f, "{architecture}/"))?;
        self.role.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileRole<'a> {
    Kernel,
    Initrd(usize),
    Further(&'a str),
    /// Not a file, but served beside them.
    Document(&'a str),
}

impl fmt::Display for FileRole<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel => f.write_str("kernel"),
            Self::Initrd(position) => write!(f, "initrd{position}"),
            Self::Further(name) => write!(f, "files/{name}"),
            Self::Document(name) => write!(f, "documents/{name}"),
        }
    }
}

impl<F, T> Profile<F, T> {
    pub fn of_kernel(name: Name, kernel: F) -> Self {
        Self {
            name,
            kernel,
            initrds: Vec::new(),
            files: BTreeMap::new(),
            arch: None,
            architectures: BTreeMap::new(),
            loader: None,
            cmdline: String::new(),
            select: None,
            priority: 0,
            templates: BTreeMap::new(),
            install: false,
        }
    }

    /// The kernel, the initrds and the further files of one set.
    pub fn file_set(&self, set: Option<Architecture>) -> (&F, &[F], &BTreeMap<Key, F>) {
        match set.and_then(|architecture| self.architectures.get(&architecture)) {
            Some(FileSet { kernel, initrds, files }) => (kernel, initrds, files),
            None => (&self.kernel, &self.initrds, &self.files),
        }
    }

    pub fn sets(&self) -> impl Iterator<Item = Option<Architecture>> {
        [None].into_iter().chain(self.architectures.keys().copied().map(Some))
    }

    /// Those that a node could get. All, unless its firmware is given.
    pub fn sets_for(&self, firmware: Option<Firmware>) -> impl Iterator<Item = Option<Architecture>> {
        self.sets().filter(move |&set| firmware.is_none_or(|firmware| self.set_for(firmware.into()) == set))
    }

    /// The only set that could be for `architecture`.
    pub fn set_for(&self, architecture: Architecture) -> Option<Architecture> {
        self.architectures.contains_key(&architecture).then_some(architecture)
    }

    /// What a set is said to be for, or is left to be for.
    pub fn architecture_of(&self, set: Option<Architecture>) -> Option<Architecture> {
        let left = Architecture::ALL.into_iter().find(|one| !self.architectures.contains_key(one));
        set.or(self.arch).or(left.filter(|_| !self.architectures.is_empty()))
    }

    /// Whether a node of this architecture may be sent a kernel. `detect` reads one's header.
    pub fn runs_on(&self, architecture: Architecture, detect: &dyn Fn(&F) -> Option<Architecture>) -> bool {
        let set = self.set_for(architecture);
        [self.architecture_of(set), detect(self.file_set(set).0)]
            .into_iter()
            .flatten()
            .all(|one| one == architecture)
    }

    pub fn boot_files(&self) -> impl Iterator<Item = (FilePlace<'_>, &F)> {
        self.sets().flat_map(|set| {
            let (kernel, initrds, files) = self.file_set(set);
            let initrds =
                initrds.iter().enumerate().map(|(position, file)| (FileRole::Initrd(position), file));
            let further = files.iter().map(|(name, file)| (FileRole::Further(name), file));
            let all = [(FileRole::Kernel, kernel)].into_iter().chain(initrds).chain(further);
            all.map(move |(role, file)| (FilePlace { set, role }, file))
        })
    }

    /// In the order of [`Profile::boot_files`].
    pub fn map_files<G>(self, mut convert: impl FnMut(F) -> G) -> Profile<G, T> {
        let Ok(profile) = self.try_map(|file| Ok::<G, std::convert::Infallible>(convert(file)), Ok);
        profile
    }

    pub fn try_map<G, U, E>(
        self,
        mut convert: impl FnMut(F) -> Result<G, E>,
        read: impl Fn(T) -> Result<U, E>,
    ) -> Result<Profile<G, U>, E> {
        let own = FileSet { kernel: self.kernel, initrds: self.initrds, files: self.files };
        let FileSet { kernel, initrds, files } = own.try_map(&mut convert)?;
        let others = self.architectures.into_iter().map(|(key, set)| Ok((key, set.try_map(&mut convert)?)));
        Ok(Profile {
            name: self.name,
            kernel,
            initrds,
            files,
            arch: self.arch,
            architectures: others.collect::<Result<_, E>>()?,
            loader: self.loader,
            cmdline: self.cmdline,
            select: self.select,
            priority: self.priority,
            templates: self
                .templates
                .into_iter()
                .map(|(key, template)| Ok((key, read(template)?)))
                .collect::<Result<_, E>>()?,
            install: self.install,
        })
    }
}

impl Profile {
    pub const MAX_TEMPLATES: usize = 32;
    pub const MAX_TEMPLATE_LEN: usize = 64 << 10;

    /// The first thing that is wrong with this profile on its own, but for what its templates say.
    pub fn check(&self) -> Result<(), String> {
        let fits_url =
            |file: &str| file.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let is_fetchable = |source: &str| {
            let (scheme, rest) = source.split_once("://").unwrap_or_default();
            let has_secret =
                rest.contains('?') || rest.split('/').next().is_some_and(|host| host.contains('@'));
            matches!(scheme, "http" | "https" | "s3") && !has_secret
        };
        if *self.name == *OWN_DISK {
            return Err("that name is built in, and means the node's own disk".into());
        }
        let is_for_none = self.architectures.len() == Architecture::ALL.len();
        if let Some(twice) = self.architectures.keys().find(|&&other| is_for_none || self.arch == Some(other))
        {
            return Err(format!("it has two kernels for {twice}: its own, and one under architectures"));
        }
        let names = self.sets().flat_map(|set| self.file_set(set).2.keys());
        if let Some(file) = names.chain(self.templates.keys()).find(|file| !fits_url(file)) {
            return Err(format!("the file name {file} may have only ASCII letters, digits and _-."));
        }
        if self.templates.len() > Self::MAX_TEMPLATES {
            return Err(format!("it has more than the limit of {} templates", Self::MAX_TEMPLATES));
        }
        if let Some((name, _)) =
            self.templates.iter().find(|(_, source)| source.len() > Self::MAX_TEMPLATE_LEN)
        {
            return Err(format!(
                "its template {name} is larger than the limit of {} KiB",
                Self::MAX_TEMPLATE_LEN >> 10
            ));
        }
        self.boot_files().try_for_each(|(role, file)| match file {
            BootFile { size: 0, source, .. } => Err(format!("its {role}, {source}, is empty")),
            BootFile { link: true, source, .. } if !is_fetchable(source) => Err(format!(
                "its {role} is linked, and so needs an http, https or s3 URL without a password or query"
            )),
            _ => Ok(()),
        })
    }
}

/// One state of a profile. It never changes, so a boot that has begun sees it to the end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub number: u32,
    pub created_unix_ms: u64,
    pub profile: Profile,
}

impl Revision {
    /// The profile's name and the number, which together never name other content.
    pub fn target(&self) -> (&Name, u32) {
        (&self.profile.name, self.number)
    }

    /// Where a file of this revision is served, without a leading slash.
    pub fn path_of(&self, place: FilePlace<'_>) -> String {
        format!("profiles/{}/{}/{place}", self.profile.name, self.number)
    }
}

/// All that is kept under one profile name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProfileHistory {
    /// Outlives removal, so that no URL ever names two different files.
    pub last_number: u32,
    /// Oldest first. Empty once the profile is removed.
    pub revisions: Vec<Revision>,
}

impl ProfileHistory {
    pub const REVISIONS_KEPT: usize = 5;

    pub fn live(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    /// What is left once the profile is removed.
    pub fn retired(&self) -> Self {
        Self { last_number: self.last_number, revisions: Vec::new() }
    }

    pub fn push(&mut self, profile: Profile, created_unix_ms: u64) {
        self.last_number += 1;
        self.revisions.push(Revision { number: self.last_number, created_unix_ms, profile });
        self.revisions.drain(..self.revisions.len().saturating_sub(Self::REVISIONS_KEPT));
    }
}
