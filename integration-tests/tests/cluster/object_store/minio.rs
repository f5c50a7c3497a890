//! A real MinIO on loopback, and Tamis processes that use it.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::harness::{Shape, eventually};

pub const STORE: &str = "s3://bucket/some/prefix";
pub const KEY: &str = "tamis-test";
pub const PASSWORD: &str = "tamis-test-password";

pub struct Minio {
    pub address: String,
    child: Child,
    pub drive: TempDir,
}

impl Minio {
    pub async fn start() -> Self {
        let drive = TempDir::new().unwrap();
        // MinIO takes a folder of its drive for a bucket.
        fs::create_dir_all(drive.path().join("data/bucket")).unwrap();
        let address = free_address();
        let child = Command::new("minio")
            .args(["server", "--quiet", "--address", &address])
            .arg(drive.path().join("data"))
            .env("HOME", drive.path())
            .envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|it| (it, "off")))
            .stdout(Stdio::null())
            .spawn()
            .expect("these tests need `minio` on PATH; conda-forge's minio-server has it");
        let mut minio = Self { address, child, drive };
        eventually("MinIO is ready", async || {
            assert_eq!(minio.child.try_wait().unwrap(), None, "MinIO ended");
            let reply = http_get(&minio.address, "/minio/health/cluster");
            reply.is_ok_and(|reply| reply.starts_with("HTTP/1.0 200"))
        })
        .await;
        minio
    }

    pub fn server(&self, cache: &Path, cache_size: &str) -> Command {
        let mut command = Shape::servers(1).server(Path::new(STORE));
        command.arg("--cache-dir").arg(cache).args(["--cache-size", cache_size]);
        with_endpoint(command, &self.address)
    }

    pub fn broker<'a>(&self, servers: impl IntoIterator<Item = &'a str>) -> Command {
        with_endpoint(Shape::servers(1).broker(Path::new(STORE), servers), &self.address)
    }

    pub fn stop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Without static keys, a client would ask the cloud's metadata address for some.
pub fn with_endpoint(mut command: Command, address: &str) -> Command {
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("AWS_") {
            command.env_remove(name);
        }
    }
    command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", PASSWORD)]);
    command.env("AWS_ENDPOINT", format!("http://{address}")).env("AWS_ALLOW_HTTP", "true");
    command.env("NO_PROXY", "127.0.0.0/8");
    command
}

/// For a program that cannot say which port it picked. No other module's tests use this host.
pub fn free_address() -> String {
    TcpListener::bind("127.0.9.1:0").unwrap().local_addr().unwrap().to_string()
}

pub fn http_get(address: &str, path: &str) -> std::io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}
