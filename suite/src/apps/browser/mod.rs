//! A headless Chromium with an empty profile, started when the first widget needs it.

mod devtools;
mod page;

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use devtools::Line;
pub use page::{Happening, Page};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::driver::{Command, Process};

const PROGRAMS: [&str; 7] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
const FLAGS: [&str; 17] = [
    "--headless",
    "--remote-debugging-port=0",
    "--no-startup-window",
    "--log-level=3",
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    // Each of these costs a process that no widget needs.
    "--disable-features=SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI",
    "--hide-scrollbars",
    "--mute-audio",
    "--use-mock-keychain",
    "--password-store=basic",
];
/// No name or address resolves, loopback included, and WebRTC may not go round that.
const OFFLINE_FLAGS: [&str; 3] = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
];
const START_PATIENCE: Duration = Duration::from_secs(60);

/// Which browser shows widgets, and what it may reach.
#[derive(Clone, Debug, Default)]
pub struct BrowserSettings {
    /// Chromium, Chrome or Edge. Without it, the first that is on `PATH`.
    pub program: Option<PathBuf>,
    /// Whether widgets may reach the origins that they declare.
    pub has_network: bool,
}

/// Why a widget cannot be shown any further.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    /// There is no browser, or it failed.
    #[error("{0}")]
    Browser(String),
    #[error("the page did not respond for {0:?}")]
    Frozen(Duration),
}

/// A browser that is not started until it is used. Dropping it ends it and removes its profile.
#[derive(Default)]
pub struct Browser {
    settings: BrowserSettings,
    running: OnceCell<Result<Running, Trouble>>,
    spare_tabs: Arc<Mutex<Vec<page::Tab>>>,
}

struct Running {
    line: Line,
    process: Process,
    profile: TempDir,
}

impl Browser {
    /// A browser with these settings.
    pub fn new(settings: BrowserSettings) -> Self {
        Self { settings, running: OnceCell::new(), spare_tabs: Arc::default() }
    }

    /// Starts it, unless that has been tried.
    pub(crate) async fn start(&self) -> Result<(), Trouble> {
        self.line().await.map(drop)
    }

    async fn line(&self) -> Result<&Line, Trouble> {
        let running = self.running.get_or_init(async || launch(&self.settings).await.map_err(Trouble::Browser)).await;
        running.as_ref().map(|running| &running.line).map_err(Clone::clone)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let Some(Ok(Running { process, profile, .. })) = self.running.take() else { return };
        drop(process);
        // A process that has been killed may still finish a write.
        for _ in 0..50 {
            std::thread::sleep(Duration::from_millis(10));
            if std::fs::remove_dir_all(&profile).is_ok() {
                break;
            }
        }
    }
}

fn find_program() -> Option<PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).filter(|folder| folder.is_absolute()).collect();
    let places = |name| folders.iter().map(move |folder| folder.join(format!("{name}{}", env::consts::EXE_SUFFIX)));
    PROGRAMS.into_iter().flat_map(places).find(|path| path.is_file())
}

async fn launch(settings: &BrowserSettings) -> Result<Running, String> {
    let program = settings.program.clone().or_else(find_program);
    let program = program.ok_or("no Chromium, Chrome or Edge is on PATH; --browser-path names one")?;
    let profile =
        TempDir::with_prefix("mcp-assay-").map_err(|error| format!("cannot make a browser profile: {error}"))?;
    let folder = profile.path().display().to_string();
    let mut command = Command::new([program.display().to_string(), format!("--user-data-dir={folder}")]);
    let offline = OFFLINE_FLAGS.into_iter().filter(|_| !settings.has_network);
    let unsandboxed = is_owned_by_root(profile.path()).then_some("--no-sandbox");
    command.words.extend(FLAGS.into_iter().chain(offline).chain(unsandboxed).map(str::to_owned));
    // Crash reports and scratch files go with the profile.
    command.env.extend(["XDG_CONFIG_HOME", "TMPDIR"].map(|name| (name.to_owned(), folder.clone())));
    let (mut process, ..) = Process::spawn(&command).map_err(|error| error.to_string())?;
    let announced = async {
        loop {
            let has_ended = process.wait(Duration::from_millis(10)).await.is_some();
            let lines = if has_ended { process.stop(Duration::ZERO).await.stderr } else { process.stderr() };
            match lines.iter().find_map(|line| line.strip_prefix("DevTools listening on ")?.trim().parse().ok()) {
                Some(url) => return Line::connect(&url, START_PATIENCE).await.map_err(|error| error.to_string()),
                None if has_ended => {
                    return Err(lines.last().cloned().unwrap_or_else(|| "it ended at once".to_owned()));
                }
                None => {}
            }
        }
    };
    let line = tokio::time::timeout(START_PATIENCE, announced).await.unwrap_or_else(|late| Err(late.to_string()));
    let line = line.map_err(|cause| format!("{} did not start as a browser: {cause}", program.display()))?;
    Ok(Running { line, process, profile })
}

/// Whether root made this folder. Chromium's own sandbox refuses to run as root.
#[cfg(unix)]
fn is_owned_by_root(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::uid(&metadata) == 0)
}

#[cfg(not(unix))]
fn is_owned_by_root(_: &Path) -> bool {
    false
}
