//! A child process whose output is captured, and which is killed on drop.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::eventually;

pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

#[derive(Debug)]
pub struct Exit {
    /// `None` after death by signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(mut command: Command, input: &str) -> Process {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("the binary starts");
        let stdout = Capture::start(child.stdout.take().unwrap());
        let stderr = Capture::start(child.stderr.take().unwrap());
        // A process may exit without reading its input.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        Process { child, stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        self.stdout.text.lock().clone()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text.lock().clone()
    }

    /// Sends a signal by name: `TERM`, `KILL`, `HUP`.
    pub fn signal(&self, name: &str) {
        // The shell's builtin needs neither unsafe code nor procps.
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// True once the process has ended and all its output is captured.
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some() && self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    pub async fn exit(&mut self) -> Exit {
        eventually("the process to exit", async || self.has_ended()).await;
        Exit { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// The most memory it ever held, where the system tells.
    pub fn peak_memory_mib(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    }

    /// The clock ticks that it has spent in user code: on its main thread and its workers, and in all.
    pub fn cpu_ticks(&self) -> (u64, u64) {
        let ticks = |stat: &str| stat.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse::<u64>().unwrap();
        let folder = format!("/proc/{}", self.child.id());
        let threads = std::fs::read_dir(format!("{folder}/task")).unwrap();
        let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("stat")).ok());
        let serving =
            stats.filter(|stat| stat.contains("(worker-") || stat.starts_with(&format!("{} ", self.child.id())));
        (serving.map(|stat| ticks(&stat)).sum(), ticks(&std::fs::read_to_string(format!("{folder}/stat")).unwrap()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- toolgate's stderr ---\n{}", self.stderr());
        }
    }
}

impl Exit {
    /// The one line that a failed command must leave on stderr.
    #[track_caller]
    pub fn complaint(&self) -> &str {
        assert!(self.code.is_some_and(|code| code != 0), "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        self.stderr.trim_end()
    }
}

struct Capture {
    text: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(pipe: impl Read + Send + 'static) -> Capture {
        let text = Arc::<Mutex<String>>::default();
        let sink = text.clone();
        let reader = thread::spawn(move || {
            for line in BufReader::new(pipe).lines().map_while(Result::ok) {
                sink.lock().push_str(&(line + "\n"));
            }
        });
        Capture { text, reader }
    }
}
