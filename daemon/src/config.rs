//! Finding the configuration, and laying the command line over it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rackboot_netboot::config::{Config, NetworkConfig};

pub const DEFAULT_PATH: &str = "/etc/rackboot/rackboot.toml";

#[derive(Debug, Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    /// If there are any, only these are served.
    pub interfaces: Vec<String>,
}

impl Source {
    pub fn path(&self) -> &Path {
        self.file.as_deref().unwrap_or(Path::new(DEFAULT_PATH))
    }

    /// Only a file that was named has to exist.
    fn text(&self) -> Result<Option<String>> {
        (self.file.is_some() || self.path().exists()).then(|| crate::text::read(self.path())).transpose()
    }

    /// Paths in the file are relative to the file, so that the daemon and the CLI agree on them.
    fn resolve(&self, path: &Path) -> PathBuf {
        let joined = self.path().parent().unwrap_or(Path::new("")).join(path);
        std::path::absolute(&joined).unwrap_or(joined)
    }

    fn fault(&self) -> String {
        format!(
            "{} {}",
            self.path().display(),
            if self.path().exists() { "is not valid" } else { "does not exist" }
        )
    }

    /// With its paths resolved, and not yet checked.
    pub fn read(&self) -> Result<Config> {
        self.parse(&self.text()?.unwrap_or_default())
    }

    /// The same for text that is yet to be put in the file.
    pub fn parse(&self, text: &str) -> Result<Config> {
        let mut config = Config::parse(text).with_context(|| self.fault())?;
        for path in [
            &mut config.state_dir,
            &mut config.files_dir,
            &mut config.loader_dir,
            &mut config.extra_loader_dir,
            &mut config.probe_dir,
            &mut config.socket,
        ] {
            *path = self.resolve(path);
        }
        config
            .openchami
            .iter_mut()
            .flat_map(|openchami| openchami.paths())
            .for_each(|path| *path = self.resolve(path));
        Ok(config)
    }

    pub fn load(&self) -> Result<Config> {
        let mut config = self.read()?;
        config.socket = self.socket.clone().unwrap_or(config.socket);
        config.state_dir = self.state_dir.as_deref().map_or(Ok(config.state_dir), std::path::absolute)?;
        let real_state_dir = config.state_dir.ancestors().find_map(|folder| folder.canonicalize().ok());
        let is_exposed = real_state_dir
            .zip(config.files_dir.canonicalize().ok())
            .is_some_and(|(state, files)| state.starts_with(files));
        ensure!(
            !is_exposed && !config.state_dir.starts_with(&config.files_dir),
            "state_dir lies in files_dir, where every node could read it"
        );
        if self.interfaces.is_empty() {
            config.check().with_context(|| self.fault())?;
            return Ok(config);
        }
        config
            .networks
            .retain(|network| network.interface.as_ref().is_some_and(|name| self.interfaces.contains(name)));
        for name in &self.interfaces {
            if config.networks.iter().all(|network| network.interface.as_ref() != Some(name)) {
                config
                    .networks
                    .push(NetworkConfig { interface: Some(name.clone()), ..NetworkConfig::default() });
            }
        }
        config.check()?;
        Ok(config)
    }

    /// Reads only that one key, since the CLI must reach the daemon even while the rest of the file is wrong.
    pub fn socket(&self) -> Result<PathBuf> {
        if let Some(socket) = &self.socket {
            return Ok(socket.clone());
        }
        let text = self.text()?.unwrap_or_default();
        let line = text.lines().find(|line| {
            line.split('=').next().is_some_and(|key| key.trim().trim_matches(['"', '\'']) == "socket")
        });
        let config = Config::parse(line.unwrap_or_default())
            .with_context(|| format!("{} is not valid", self.path().display()))?;
        Ok(self.resolve(&config.socket))
    }
}
